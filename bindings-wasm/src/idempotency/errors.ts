import { brand } from "../errors.js";

/** Another worker holds the key. The work did not run. */
export class KeyInProgress extends Error {
  /** When to ask again, in milliseconds. */
  readonly retryAfter: number;

  constructor(retryAfter: number) {
    super("the work for this idempotency key is still in progress");
    this.retryAfter = retryAfter;
  }
}
brand(KeyInProgress, "KeyInProgress");

/** The key was used with another payload. The work did not run. */
export class KeyMismatch extends Error {
  constructor() {
    super("this idempotency key was used with a different payload");
  }
}
brand(KeyMismatch, "KeyMismatch");

/** The work ran, but another worker took its key or the store failed. Call again with the same key. */
export class LeaseLost extends Error {
  constructor(options?: { cause?: unknown }) {
    super("the work ran but could not be recorded; call again with the same key", options);
  }
}
brand(LeaseLost, "LeaseLost");

/** @internal */
export const UNKNOWN_FIX =
  "Settle the key with store.resolve or store.release. Work that did nothing can call claim.release() before it " +
  "throws, and work that is safe to repeat can set atMostOnce: false.";

/** The work began and was not recorded. `store.resolve` or `store.release` settles the key. */
export class OutcomeUnknown extends Error {
  constructor() {
    super(`the work for this idempotency key may have been done, so it does not run again. ${UNKNOWN_FIX}`);
  }
}
brand(OutcomeUnknown, "OutcomeUnknown");

/** The work was done, and will not run again, but its result was too large or was not JSON. */
export class ResultNotStored extends Error {
  constructor(options?: { cause?: unknown }) {
    const why = options?.cause instanceof Error ? `; give JSON of up to 1 MiB (${options.cause.message})` : "";
    super(`the work was done, but its result could not be stored${why}`, options);
  }
}
brand(ResultNotStored, "ResultNotStored");

/** The store could not be used. `cause` says why. */
export class StoreUnavailable extends Error {
  constructor(options?: { cause?: unknown }) {
    const { cause } = options ?? {};
    super(`the idempotency store is unavailable${cause instanceof Error ? `: ${cause.message}` : ""}`, options);
  }
}
brand(StoreUnavailable, "StoreUnavailable");
