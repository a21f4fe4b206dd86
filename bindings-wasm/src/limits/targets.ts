import { badOption, checked, PolicyError } from "../errors.js";
import { showAs } from "../inspect.js";
import { core } from "../wasm/instance.js";
import { STATE } from "../wasm/register.js";
import type { Breaker } from "./breaker.js";
import type { Fleet } from "./fleet-type.js";
import { Link } from "./link.js";
import { Member, stateOf } from "./member.js";
import type { Pacer } from "./pacer.js";

/** A model, a key or a provider. Any other field is yours, and is never logged. */
export interface Target {
  readonly name: string;
  /** Takes the place of the run's pacer for attempts on this target. */
  readonly pacer?: Pacer | undefined;
  /** Takes the place of the run's breaker for attempts on this target. */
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
export interface Seat {
  readonly name: string;
  readonly target: Target;
  readonly bench: Member;
  readonly pacer: Member | undefined;
  readonly breaker: Member | undefined;
}

function own(target: Target, role: "pacer" | "breaker"): Member | undefined {
  const state = stateOf(target[role], role);
  if (!state && target[role] != null)
    throw badOption(role, "of a target must be from this version of ritenta", target[role]);
  return state;
}

/** Places that can serve a call, in order of preference. Make one for the app: it remembers which are benched. */
export class Targets<const Entry extends string | Target = Target> {
  /** @internal */
  readonly [STATE]: { readonly role: "targets"; readonly seats: readonly Seat[] };
  /** The targets, as attempts are given them. */
  readonly all: readonly TargetOf<Entry>[];

  constructor(targets: readonly Entry[], options: TargetsOptions = {}) {
    if (!Array.isArray(targets))
      throw badOption("targets", "must be a list of names or of objects with a name", targets);
    const { fleet, ...unknown } = options;
    for (const name in unknown) throw new PolicyError(`${name} is not an option; the only one here is fleet`, name);
    const all = targets.map((entry): Target => (typeof entry === "string" ? { name: entry } : entry));
    const benches: Uint8Array[] = checked(() => core().wasm.benches_new(all.map((target) => target?.name)));
    const seats = all.map((target, index) => ({
      name: target.name,
      target,
      bench: new Member("bench", benches[index] as Uint8Array, Link.of(fleet)),
      pacer: own(target, "pacer"),
      breaker: own(target, "breaker"),
    }));
    this[STATE] = { role: "targets", seats };
    this.all = Object.freeze(all as TargetOf<Entry>[]);
  }

  /** The names of the targets that are benched, each with the milliseconds until it is next tried. */
  get benched(): Record<string, number> {
    const waits = this[STATE].seats.map(({ name, bench }) => [name, bench.view()[0]]);
    return Object.fromEntries(waits.filter(([, wait]) => wait !== undefined));
  }
}

showAs<Targets>(Targets, "Targets", ({ all, benched }) => ({ names: all.map(({ name }) => name), benched }));
