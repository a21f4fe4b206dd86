import { type Clock, defaultClock } from "./clock.js";
import { core, STATE, type State } from "./core.js";
import { badOption, checked } from "./errors.js";
import { callHook } from "./events.js";
import { showAs } from "./inspect.js";
import type { BreakerState, Duration } from "./policy-options.js";

/** @internal The state of a shared object. */
export class Cell {
  readonly name: "budget" | "breaker" | "pacer";
  state: State;
  /** The clock of the last run that used it, on which its state is shown. */
  clock: Pick<Clock, "now"> | undefined;
  /** Called after each use. */
  changed: (() => void) | undefined;

  constructor(name: "budget" | "breaker" | "pacer", options: unknown) {
    checked(() => core().wasm[`${name}_new`](options));
    this.name = name;
    this.state = core()[name].store();
  }

  view<Last>(): [retryAfter: number | undefined, count: number, last: Last] {
    const now = (this.clock ?? defaultClock()).now();
    core()[this.name].load(this.state);
    return core().wasm[`${this.name}_view`](now);
  }

  static of(object: unknown, name: string): Cell | undefined {
    const cell = (object as { [STATE]?: Cell } | null | undefined)?.[STATE];
    return cell?.name === name ? cell : undefined;
  }
}

export interface BudgetOptions {
  /** The share of a token that a success earns, from 0 to 1. */
  ratio?: number | undefined;
  /** How many tokens the budget starts with, and holds at most. A retry costs one. */
  reserve?: number | undefined;
  /** How long an empty budget takes to fill with no successes. */
  refill?: Duration | undefined;
}

/** Holds retries to a share of successes. Pass one to every call that goes to one service. */
export class Budget {
  /** @internal */
  readonly [STATE]: Cell;

  constructor(options: BudgetOptions = {}) {
    this[STATE] = new Cell("budget", options);
  }

  /** How many retries it can pay for now. */
  get tokens(): number {
    return this[STATE].view()[1];
  }

  /** Milliseconds until it can pay for one, if it cannot now. */
  get retryAfter(): number | undefined {
    return this[STATE].view()[0];
  }
}

export interface BreakerOptions {
  /** How many failures in a row open the breaker. */
  threshold?: number | undefined;
  /** How long it stays open before a probe. */
  cooldown?: Duration | undefined;
  /** How long a probe may stay unanswered before another call takes its place. */
  probeTimeout?: Duration | undefined;
  /** Called on each change of state. */
  onChange?: ((state: BreakerState, previous: BreakerState) => unknown) | undefined;
}

/** Refuses calls during an outage, and finds out with one probe when it is over. */
export class Breaker {
  /** @internal */
  readonly [STATE]: Cell;

  constructor(options: BreakerOptions = {}) {
    if (typeof options !== "object" || options === null) throw badOption("the options", "must be an object", options);
    const { onChange, ...settings } = options;
    this[STATE] = new Cell("breaker", settings);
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

export interface PacerOptions {
  /** The longest interval that it learns. A server's wait is not limited by it. */
  maxInterval?: Duration | undefined;
  /** How long it keeps its rate while no call is throttled or has to wait. */
  forgetAfter?: Duration | undefined;
}

/** Shares one call's 429 with all the others, and finds the rate that the server allows. */
export class Pacer {
  /** @internal */
  readonly [STATE]: Cell;

  constructor(options: PacerOptions = {}) {
    this[STATE] = new Cell("pacer", options);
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

showAs(Budget, "Budget", ({ tokens, retryAfter }) => ({ tokens, retryAfter }));
showAs(Breaker, "Breaker", ({ state, failures, retryAfter }) => ({ state, failures, retryAfter }));
showAs(Pacer, "Pacer", ({ interval, waiting, retryAfter }) => ({ interval, waiting, retryAfter }));

/** The shared objects that a run uses. All the runs of one object must read the same clock. */
export interface SharedOptions {
  budget?: Budget | undefined;
  breaker?: Breaker | undefined;
  pacer?: Pacer | undefined;
}
