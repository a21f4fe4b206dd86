import { badOption } from "../errors.js";
import { showAs } from "../inspect.js";
import type { BreakerState, Duration } from "../policy/option-types.js";
import { callHook } from "../telemetry/events.js";
import { STATE } from "../wasm/register.js";
import type { Fleet } from "./fleet-type.js";
import { Member } from "./member.js";

export interface BreakerOptions {
  /** Opens at exactly this many failures in a row. Without it, at a run that the recent failure rate cannot explain. */
  threshold?: number | undefined;
  /** How long it stays open before a probe. */
  cooldown?: Duration | undefined;
  /** How long a probe may stay unanswered before another call takes its place. */
  probeTimeout?: Duration | undefined;
  /** Called on each change of state. */
  onChange?: ((state: BreakerState, previous: BreakerState) => unknown) | undefined;
  /** Shares its state with every process that uses a fleet of this name. See `ritenta/redis`. */
  fleet?: Fleet | undefined;
}

/** Refuses calls during an outage, and finds out with one probe when it is over. */
export class Breaker {
  /** @internal */
  readonly [STATE]: Member;

  constructor(options: BreakerOptions = {}) {
    if (typeof options !== "object" || options === null) throw badOption("the options", "must be an object", options);
    const { onChange, ...settings } = options;
    this[STATE] = Member.of("breaker", settings);
    if (onChange == null) return;
    if (typeof onChange !== "function") throw badOption("onChange", "must be a function", onChange);
    let shown = this.state;
    this[STATE].changed = () => {
      const [state, previous] = [this.state, shown];
      shown = state;
      if (state !== previous) callHook("onChange", () => onChange(state, previous));
    };
  }

  /** Its state after the last call that used it. */
  get state(): BreakerState {
    return this[STATE].view<BreakerState>()[2];
  }

  /** The failures counted since the last success. */
  get failures(): number {
    return this[STATE].view()[1];
  }

  /** Milliseconds for which it will refuse calls at most, if it does now. */
  get retryAfter(): number | undefined {
    return this[STATE].view()[0];
  }
}

showAs(Breaker, "Breaker", ({ state, failures, retryAfter }) => ({ state, failures, retryAfter }));
