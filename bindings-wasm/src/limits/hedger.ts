import type { Duration } from "../base/option-types.js";
import { checked } from "../errors.js";
import { showAs } from "../inspect.js";
import { core } from "../wasm/instance.js";
import { STATE } from "../wasm/register.js";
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
      checked(() => core().wasm.hedger_new(options)),
    );
  }

  /** Milliseconds after which an attempt is hedged, or `undefined` until enough attempts have been timed. */
  get delay(): number | undefined {
    return this[STATE].view()[0];
  }
}

showAs(Hedger, "Hedger", ({ delay }) => ({ delay }));
