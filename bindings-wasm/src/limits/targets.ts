import { badOption, checked, PolicyError } from "../errors.js";
import { showAs } from "../inspect.js";
import { limitsPart } from "../wasm/limits.js";
import { stateOf } from "../wasm/register.js";
import type { Breaker } from "./breaker.js";
import type { Fleet } from "./fleet-type.js";
import type { Copies, Copyable } from "./keys.js";
import { FleetKey } from "./link.js";
import { Member } from "./member.js";
import type { Pacer } from "./pacer.js";
import { Shared } from "./shared.js";

/** A model, a key or a provider. Any other field is yours, and is never logged. */
export interface Target {
  readonly name: string;
  /** For attempts on this target. The call may then have no pacer. */
  readonly pacer?: Pacer | undefined;
  /** For attempts on this target. The call may then have no breaker. */
  readonly breaker?: Breaker | undefined;
}

type KeysOf<Entry> = Entry extends string ? never : keyof Entry;

/** What an attempt is given for each entry. A bare name becomes `{ name }`, and a field of another entry is `undefined`. */
export type TargetOf<Entry, All = Entry> = Entry extends string
  ? TargetOf<{ readonly name: Entry }, All>
  : Entry & { readonly [Key in Exclude<KeysOf<All>, keyof Entry>]?: undefined };

export interface TargetsOptions {
  /** Shares which targets are benched with every process that uses a fleet of this name. */
  fleet?: Fleet | undefined;
}

/** @internal */
export interface TargetEntry {
  readonly name: string;
  readonly target: Target;
  readonly bench: Member;
  readonly pacer: Pacer | undefined;
  readonly breaker: Breaker | undefined;
}

/** @internal */
export class TargetList implements Copyable<TargetList> {
  readonly role = "targets";
  readonly entries: readonly TargetEntry[];
  readonly all: readonly Target[];
  copies: Copies<TargetList> | undefined;

  constructor(entries: readonly TargetEntry[], all: readonly Target[]) {
    this.entries = entries;
    this.all = all;
  }

  get members(): readonly Member[] {
    return this.entries.map(({ bench }) => bench);
  }

  copy(key: string): TargetList {
    const copyOf = ({ bench, pacer, breaker, ...entry }: TargetEntry): TargetEntry => ({
      ...entry,
      bench: bench.copy(key),
      pacer: pacer?.of(key),
      breaker: breaker?.of(key),
    });
    return new TargetList(this.entries.map(copyOf), this.all);
  }
}

function own<Role extends "pacer" | "breaker">(target: Target, role: Role): Target[Role] | undefined {
  if (target[role] != null && !stateOf(target[role], role))
    throw badOption(role, "of a target must be from this version of ritenta", target[role]);
  return target[role] ?? undefined;
}

export type TargetsSnapshot = { readonly benched: Record<string, number> };

/** Places that can serve a call, in order of preference. Make one for the app: it remembers which are benched. */
export class Targets<const Entry extends string | Target = Target> extends Shared<TargetsSnapshot> {
  constructor(targets: readonly Entry[], options: TargetsOptions = {}) {
    super();
    if (!Array.isArray(targets))
      throw badOption("targets", "must be a list of names or of objects with a name", targets);
    const { fleet, ...unknown } = options;
    for (const name in unknown) throw new PolicyError(`${name} is not an option; the only one here is fleet`, name);
    const all = targets.map((entry): Target => (typeof entry === "string" ? { name: entry } : entry));
    const benches: Uint8Array[] = checked(() => limitsPart().wasm.benches_new(all.map((target) => target?.name)));
    const key = FleetKey.of(fleet);
    const entries = all.map((target, index) => ({
      name: target.name,
      target,
      bench: new Member("bench", benches[index] as Uint8Array, key),
      pacer: own(target, "pacer"),
      breaker: own(target, "breaker"),
    }));
    const list = new TargetList(entries, Object.freeze(all));
    this.source = () => list;
  }

  /** The targets, as attempts are given them. */
  get all(): readonly TargetOf<Entry>[] {
    return (this.source() as TargetList).all as TargetOf<Entry>[];
  }

  /** The names of the targets that are benched, each with the milliseconds until it is next tried. */
  get benched(): Record<string, number> {
    const waits = (this.source() as TargetList).entries.map(({ name, bench }) => [name, bench.view()[0]]);
    return Object.fromEntries(waits.filter(([, wait]) => wait !== undefined));
  }

  /** @internal */
  protected view(): TargetsSnapshot {
    return { benched: this.benched };
  }
}

showAs<Targets>(Targets, "Targets", ({ all, benched }) => ({ names: all.map(({ name }) => name), benched }));
