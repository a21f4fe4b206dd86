import { showAs } from "../inspect.js";
import type { Duration } from "../policy/option-types.js";
import { STATE } from "../wasm/register.js";
import type { Fleet } from "./fleet-type.js";
import { Member } from "./member.js";

export interface BudgetOptions {
  /** The share of a token that a success earns, from 0 to 1. */
  ratio?: number | undefined;
  /** How many tokens the budget starts with, and holds at most. A retry costs one. */
  reserve?: number | undefined;
  /** How long an empty budget takes to fill with no successes. */
  refill?: Duration | undefined;
  /** Shares its state with every process that uses a fleet of this name. See `ritenta/redis`. */
  fleet?: Fleet | undefined;
}

/** Holds retries to a share of successes. Pass one to every call that goes to one service. */
export class Budget {
  /** @internal */
  readonly [STATE]: Member;

  constructor(options: BudgetOptions = {}) {
    this[STATE] = Member.of("budget", options);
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

showAs(Budget, "Budget", ({ tokens, retryAfter }) => ({ tokens, retryAfter }));
