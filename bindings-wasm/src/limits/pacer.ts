import type { Duration } from "../base/option-types.js";
import { showAs } from "../inspect.js";
import { limitsPart } from "../wasm/limits.js";
import type { Fleet } from "./fleet-type.js";
import { Member } from "./member.js";
import { Shared } from "./shared.js";
import { type TakeOptions, type Turn, take } from "./take.js";

export interface PacerOptions {
  /** At most so much in any span, as in `{ requests: ["15/m", "1500/d"], tokens: "250000/m" }`. A run's `cost` names the rest. */
  limits?: Readonly<Record<string, string | readonly string[] | undefined>> | undefined;
  /** The most attempts in flight at once. */
  concurrency?: number | undefined;
  /** The longest interval that it learns. A server's wait is not limited by it. */
  maxInterval?: Duration | undefined;
  /** How long it keeps its rate while no call is throttled or has to wait. */
  forgetAfter?: Duration | undefined;
  /** Shares its state with every process that uses a fleet of this name. See `ritenta/redis`. */
  fleet?: Fleet | undefined;
}

/** Times are in milliseconds. `waiting` counts the calls of this process alone. */
export interface PacerSnapshot {
  readonly interval: number | undefined;
  readonly waiting: number;
  readonly retryAfter: number | undefined;
  /** The attempts in flight. Those of a whole fleet are counted only under `concurrency`. */
  readonly inFlight: number;
  readonly limits: readonly {
    readonly name: string;
    readonly limit: number;
    readonly span: number;
    readonly used: number;
  }[];
}

/** Keeps calls under the limits that it is told or that replies report, and learns from a 429 what else the server allows. */
export class Pacer extends Shared<PacerSnapshot> {
  constructor(options: PacerOptions = {}) {
    super();
    const member = Member.of("pacer", options);
    this.source = () => member;
  }

  /**
   * Takes one turn outside any call, as for a limit on each user. If there is none, it rejects with a `RetryError`,
   * for which `toResponse` gives 429 and `Retry-After`.
   */
  take(options: TakeOptions = {}): Promise<Turn> {
    return take(this, options);
  }

  /** Milliseconds between attempts, or `undefined` while it does nothing. */
  get interval(): number | undefined {
    return (this.source() as Member).view<number | undefined>()[2];
  }

  /** How many runs are waiting for their turn. */
  get waiting(): number {
    const member = this.source() as Member;
    return member.view()[1] + (member.queue?.size ?? 0);
  }

  /** Milliseconds left of the server's wait. */
  get retryAfter(): number | undefined {
    return (this.source() as Member).view()[0];
  }

  /** @internal */
  protected view(): PacerSnapshot {
    const [member, { interval, waiting, retryAfter }] = [this.source() as Member, this];
    const now = member.now();
    const [inFlight, ...stated]: [number, ...[string, number, number, number][]] = limitsPart().wasm.pacer_usage(
      member.load(limitsPart()),
      now,
    );
    const limits = stated.map(([name, limit, span, used]) => ({ name, limit, span, used }));
    return { interval, waiting, retryAfter, inFlight, limits };
  }
}

showAs(Pacer, "Pacer", ({ interval, waiting, retryAfter }) => ({ interval, waiting, retryAfter }));
