import { showAs } from "../inspect.js";
import type { Duration } from "../policy/option-types.js";
import { STATE } from "../wasm/register.js";
import type { Fleet } from "./fleet-type.js";
import { Member } from "./member.js";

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

/** Keeps calls under the limits that it is told or that replies report, and learns from a 429 what else the server allows. */
export class Pacer {
  /** @internal */
  readonly [STATE]: Member;

  constructor(options: PacerOptions = {}) {
    this[STATE] = Member.of("pacer", options);
  }

  /** Milliseconds between attempts, or `undefined` while it does nothing. */
  get interval(): number | undefined {
    return this[STATE].view<number | undefined>()[2];
  }

  /** How many runs are waiting for their turn. */
  get waiting(): number {
    return this[STATE].view()[1];
  }

  /** Milliseconds left of the server's wait. */
  get retryAfter(): number | undefined {
    return this[STATE].view()[0];
  }
}

showAs(Pacer, "Pacer", ({ interval, waiting, retryAfter }) => ({ interval, waiting, retryAfter }));
