import type { Duration } from "../base/option-types.js";
import { showAs } from "../inspect.js";
import type { Fleet } from "./fleet-type.js";
import { Member } from "./member.js";
import { Shared } from "./shared.js";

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

export type BudgetSnapshot = { readonly tokens: number; readonly retryAfter: number | undefined };

/** Holds retries to a share of successes. Pass one to every call that goes to one service. */
export class Budget extends Shared<BudgetSnapshot> {
  constructor(options: BudgetOptions = {}) {
    super();
    const member = Member.of("budget", options);
    this.source = () => member;
  }

  /** How many retries it can pay for now. */
  get tokens(): number {
    return (this.source() as Member).view()[1];
  }

  /** Milliseconds until it can pay for one, if it cannot now. */
  get retryAfter(): number | undefined {
    return (this.source() as Member).view()[0];
  }

  /** @internal */
  protected view(): BudgetSnapshot {
    const { tokens, retryAfter } = this;
    return { tokens, retryAfter };
  }
}

showAs(Budget, "Budget", ({ tokens, retryAfter }) => ({ tokens, retryAfter }));
