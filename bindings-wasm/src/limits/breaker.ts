import type { BreakerState, Duration } from "../base/option-types.js";
import { badOption } from "../errors.js";
import { showAs } from "../inspect.js";
import { callHook } from "../telemetry/events.js";
import type { Fleet } from "./fleet-type.js";
import { Member } from "./member.js";
import { Shared } from "./shared.js";

export interface BreakerOptions {
  /** Opens at exactly this many failures in a row. Without it, at a run that the recent failure rate cannot explain. */
  threshold?: number | undefined;
  /** How long it stays open before a probe. */
  cooldown?: Duration | undefined;
  /** How long a probe may stay unanswered before another call takes its place. */
  probeTimeout?: Duration | undefined;
  /** Called on each change of state. For a copy from `of`, it is also given the key. */
  onChange?: ((state: BreakerState, previous: BreakerState, key?: string) => unknown) | undefined;
  /** Shares its state with every process that uses a fleet of this name. See `ritenta/redis`. */
  fleet?: Fleet | undefined;
}

export interface BreakerSnapshot {
  readonly state: BreakerState;
  readonly failures: number;
  readonly retryAfter: number | undefined;
}

/** Refuses calls during an outage, and finds out with one probe when it is over. */
export class Breaker extends Shared<BreakerSnapshot> {
  constructor(options: BreakerOptions = {}) {
    super();
    if (typeof options !== "object" || options === null) throw badOption("the options", "must be an object", options);
    const { onChange, ...settings } = options;
    const member = Member.of("breaker", settings);
    this.source = () => member;
    if (onChange == null) return;
    if (typeof onChange !== "function") throw badOption("onChange", "must be a function", onChange);
    member.watch = (watched, key) => {
      let shown: BreakerState = "closed";
      return () => {
        const [state, previous] = [watched.view<BreakerState>()[2], shown];
        shown = state;
        if (state !== previous)
          callHook("onChange", () => onChange(state, previous, ...(key === undefined ? [] : [key])));
      };
    };
    member.changed = member.watch(member, undefined);
  }

  /** Its state after the last call that used it. */
  get state(): BreakerState {
    return (this.source() as Member).view<BreakerState>()[2];
  }

  /** The failures counted since the last success. */
  get failures(): number {
    return (this.source() as Member).view()[1];
  }

  /** Milliseconds for which it will refuse calls at most, if it does now. */
  get retryAfter(): number | undefined {
    return (this.source() as Member).view()[0];
  }

  /** @internal */
  protected view(): BreakerSnapshot {
    const { state, failures, retryAfter } = this;
    return { state, failures, retryAfter };
  }
}

showAs(Breaker, "Breaker", ({ state, failures, retryAfter }) => ({ state, failures, retryAfter }));
