// The shared objects of one call, and lending them to the core.
import type { Clock } from "../base/clock.js";
import { checked } from "../errors.js";
import { limitsPart } from "../wasm/limits.js";
import { STATE } from "../wasm/register.js";
import type { Breaker } from "./breaker.js";
import type { Budget } from "./budget.js";
import type { Hedger } from "./hedger.js";
import { type Member, memberOf, ROLES } from "./member.js";
import { tell } from "./news.js";
import type { Pacer } from "./pacer.js";
import type { Waiter } from "./queue.js";
import type { Target, TargetEntry, TargetList, Targets } from "./targets.js";

/** The shared objects that a run uses. All the runs of one object must read the same clock. */
export interface SharedOptions {
  budget?: Budget | undefined;
  breaker?: Breaker | undefined;
  pacer?: Pacer | undefined;
}

/** @internal */
export type ObjectOptions = SharedOptions & {
  hedger?: Hedger | undefined;
  targets?: Targets<string | Target> | undefined;
};

/** The bits of `uses` in the wasm module that follow those of the objects and their replicas. */
const [OWN_BREAKER, SHARES_PACER, HAS_POSITION] = [1 << 9, 1 << 10, 1 << 11];
const NO_ENTRIES: readonly TargetEntry[] = [];

/** @internal */
export class Objects {
  clock: Pick<Clock, "now"> | undefined;
  readonly #options: ObjectOptions;

  constructor({ budget, breaker, pacer, hedger, targets }: ObjectOptions, clock: Pick<Clock, "now"> | undefined) {
    this.#options = { budget, breaker, pacer, hedger, targets };
    this.clock = clock;
    if (targets == null) return;
    const isSilenced = (role: "pacer" | "breaker") =>
      this.#options[role] != null && this.entries.some((entry) => entry[role]);
    checked(() => limitsPart().wasm.check_beside_targets(isSilenced("pacer"), isSilenced("breaker")));
  }

  get entries(): readonly TargetEntry[] {
    return (this.#options.targets?.[STATE] as TargetList | undefined)?.entries ?? NO_ENTRIES;
  }

  get hasPacer(): boolean {
    return this.#options.pacer != null || this.entries.some(({ pacer }) => pacer);
  }

  /** Whether an attempt takes anything that it could hand back. */
  get grantPermits(): boolean {
    const { breaker, pacer, targets } = this.#options;
    return (breaker ?? pacer ?? targets) != null;
  }

  get hasFleet(): boolean {
    return ROLES.some((_, role) => this.member(0, role)?.fleet);
  }

  /** The object of an attempt on this target, by its place in `ROLES`. */
  member(target: number, role: number): Member | undefined {
    if (role === 2) return memberOf(this.#options.budget);
    if (role === 4) return memberOf(this.#options.hedger);
    const entry = this.entries[target];
    if (role === 0) return entry?.bench;
    return memberOf(role === 1 ? (entry?.breaker ?? this.#options.breaker) : (entry?.pacer ?? this.#options.pacer));
  }

  pacerOf(target: number): Member | undefined {
    return this.member(target, 3);
  }

  #breakerOf(target: number): Member | undefined {
    return this.member(target, 1);
  }

  /** Whether an attempt on any of the targets would use this object. */
  uses(member: Member): boolean {
    const role = ROLES.indexOf(member.role);
    return this.member(0, role) === member || this.entries.some((_, target) => this.member(target, role) === member);
  }

  /** Looks up every object before a step, since a copy that is made anew needs the wasm module. */
  resolve(): readonly Lent[] {
    const { budget, hedger } = this.#options;
    const lent: Lent[] = [];
    for (let target = 0; target === 0 || target < this.entries.length; target++) {
      const entry = this.entries[target];
      const members = [entry?.bench, this.#breakerOf(target), memberOf(budget), this.pacerOf(target), memberOf(hedger)];
      for (const member of members) member?.useClock(this.clock);
      const flags = (entry?.breaker ? OWN_BREAKER : 0) | (this.entries.length > 1 && !entry?.pacer ? SHARES_PACER : 0);
      lent.push({ members, flags });
    }
    return lent;
  }

  /**
   * Puts the objects of an attempt on one target in their registers, and says which there are. A loop of the caller's
   * own is no `waiter`, and the pacer keeps a queue for it.
   */
  lend({ members, flags }: Lent, waiter: Waiter | undefined): number {
    const registers = limitsPart();
    let uses = flags;
    for (const member of members) if (member) uses |= member.load(registers);
    const pacer = members[3];
    if (pacer === undefined || waiter === undefined) return uses;
    const { queue } = pacer;
    const ahead = queue?.ahead(waiter) ?? 0;
    const position = registers.position.numbers();
    position[0] = ahead;
    position[1] = queue ? queue.size - Number(queue.has(waiter, ahead)) : 0;
    return uses | HAS_POSITION;
  }

  /** Lets the objects of this target tell their fleets any news. */
  tell(target: number): void {
    for (const role of ROLES.keys()) {
      const member = this.member(target, role);
      if (member) tell(member);
    }
  }

  /** The same for all of the targets. */
  tellAll(): void {
    for (let target = 0; target === 0 || target < this.entries.length; target++) this.tell(target);
  }

  /** `onChange` is the caller's code, so it runs only once the core has returned. */
  announceChanges(): void {
    memberOf(this.#options.breaker)?.changed?.();
    for (const { breaker } of this.entries) memberOf(breaker)?.changed?.();
  }
}

/** @internal The objects of one target, in the order of `ROLES`. */
export interface Lent {
  readonly members: readonly (Member | undefined)[];
  readonly flags: number;
}
