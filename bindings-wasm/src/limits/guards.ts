// The shared objects of one call, and lending them to the core.
import type { Clock } from "../policy/clock.js";
import { core } from "../wasm/instance.js";
import { STATE } from "../wasm/register.js";
import type { Breaker } from "./breaker.js";
import type { Budget } from "./budget.js";
import type { Hedger } from "./hedger.js";
import type { Link } from "./link.js";
import type { Line, Member } from "./member.js";
import type { Pacer } from "./pacer.js";
import type { Seat, Target, Targets } from "./targets.js";

/** The shared objects that a run uses. All the runs of one object must read the same clock. */
export interface SharedOptions {
  budget?: Budget | undefined;
  breaker?: Breaker | undefined;
  pacer?: Pacer | undefined;
}

/** @internal */
export type Protection = SharedOptions & {
  hedger?: Hedger | undefined;
  targets?: Targets<string | Target> | undefined;
};

/** The bits of `uses` in the wasm module. Above them, four fields of six bits number the objects' fleets. */
const [BUDGET, BREAKER, PACER, BENCH, HEDGER, OWN_BREAKER, SHARES_PACER] = [1, 2, 4, 8, 16, 32, 64];
const [BENCH_FLEET, BREAKER_FLEET, BUDGET_FLEET, PACER_FLEET] = [7, 13, 19, 25];
const NO_SEATS: readonly Seat[] = [];

/** @internal */
export class Guards {
  readonly seats: readonly Seat[];
  /** The fleets of the objects that have been lent. The core knows each by its place here, counted from 1. */
  readonly fleets: Link[] = [];
  clock: Pick<Clock, "now"> | undefined;
  readonly #budget: Member | undefined;
  readonly #breaker: Member | undefined;
  readonly #pacer: Member | undefined;
  readonly #hedger: Member | undefined;

  constructor({ budget, breaker, pacer, hedger, targets }: Protection, clock: Pick<Clock, "now"> | undefined) {
    this.seats = targets?.[STATE].seats ?? NO_SEATS;
    this.clock = clock;
    this.#budget = budget?.[STATE];
    this.#breaker = breaker?.[STATE];
    this.#pacer = pacer?.[STATE];
    this.#hedger = hedger?.[STATE];
  }

  get hasFleet(): boolean {
    return Boolean(this.#budget?.link ?? this.#breaker?.link ?? this.#pacer?.link);
  }

  /** Puts the objects of an attempt on this target in their registers, and says which there are. */
  lend(target: number): number {
    const seat = this.seats[target];
    return (
      this.#load(this.#budget, BUDGET, BUDGET_FLEET) |
      this.#load(seat?.breaker ?? this.#breaker, seat?.breaker ? BREAKER | OWN_BREAKER : BREAKER, BREAKER_FLEET) |
      this.#load(seat?.pacer ?? this.#pacer, seat && !seat.pacer ? PACER | SHARES_PACER : PACER, PACER_FLEET) |
      this.#load(seat?.bench, BENCH, BENCH_FLEET) |
      this.#load(this.#hedger, HEDGER, 0)
    );
  }

  #load(member: Member | undefined, bits: number, fleetShift: number): number {
    if (member === undefined) return 0;
    core()[member.role].load(member);
    member.clock = this.clock;
    if (member.link === undefined) return bits;
    return bits | ((this.fleets.indexOf(member.link) + 1 || this.fleets.push(member.link)) << fleetShift);
  }

  lineOf(target: number): Line | undefined {
    return (this.seats[target]?.pacer ?? this.#pacer)?.line;
  }

  /** Lets the first in each line look again, after an attempt that is still in flight has cost less than was reserved. */
  wakeLines(): void {
    for (const pacer of [this.#pacer, ...this.seats.map((seat) => seat.pacer)]) pacer?.line.wakeFirst();
  }

  /** `onChange` is the caller's code, so it runs only once the core has returned. */
  announceChanges(): void {
    this.#breaker?.changed?.();
    for (const { breaker } of this.seats) breaker?.changed?.();
  }
}
