import type { Duration } from "../base/option-types.js";
import { LIMITS, type Limits } from "../call/limits.js";
import { checked } from "../errors.js";
import { showAs } from "../inspect.js";
import { limitsPart } from "../wasm/limits.js";
import { STATE } from "../wasm/register.js";
import { limits } from "./limits.js";
import { Member } from "./member.js";

export interface HedgerOptions {
  /** How slow an attempt must be: a percentile of recent attempts, by default `"p95"`, or a duration. */
  after?: Duration | undefined;
  /** The share of calls that may be hedged, by default 0.05. */
  ratio?: number | undefined;
}

/** Sends a second attempt beside a slow one, for idempotent work. Pass one to every call that goes to one service. */
export class Hedger {
  /** @internal */
  readonly [STATE]: Member;

  constructor(options: HedgerOptions = {}) {
    this[STATE] = new Member(
      "hedger",
      checked(() => limitsPart().wasm.hedger_new(options)),
    );
  }

  /** Milliseconds after which an attempt is hedged, or `undefined` until enough attempts have been timed. */
  get delay(): number | undefined {
    return this[STATE].view()[0];
  }

  /** @internal */
  get [LIMITS](): Limits {
    return limits;
  }
}

showAs(Hedger, "Hedger", ({ delay }) => ({ delay }));
