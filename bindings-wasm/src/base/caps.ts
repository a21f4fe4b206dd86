import type { Duration } from "./option-types.js";

/** What a test allows of every run. */
export interface Caps {
  /** The most attempts that any run makes. */
  maxAttempts?: number | undefined;
  /** The longest backoff. A server that asks for longer stops the run, since its wait is never shortened. */
  maxWait?: Duration | undefined;
}
