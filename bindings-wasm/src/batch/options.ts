import type { Report } from "../base/ending.js";
import type { Duration } from "../base/option-types.js";
import type { Cost } from "../call/attempt.js";
import type { RetryOptions } from "../call/options.js";
import type { Store } from "../idempotency/store.js";
import type { Target } from "../limits/targets.js";

/** Where a batch keeps its results for 30 days, so that a later run pays for no finished item again. */
export interface Checkpoint<Item> {
  /** A store of `ritenta/idempotency`. Results are kept as JSON, and are given as JSON gives them back. */
  store: Store;
  /** Names the job. Give a new name when the same items should get new results. */
  name: string;
  /** Tells an item from the others. Items with one key share one result. */
  key: (item: Item) => string | number | bigint;
}

/** The options of `retry` apply to each item. */
export interface EachOptions<Item, Result = unknown, Fallback = never, Entry extends string | Target = never>
  extends Omit<RetryOptions<Result, Fallback, Entry>, "cost" | "idempotencyKey"> {
  /** The most attempts in flight. The default is 8. An item that is backing off does not count. */
  concurrency?: number | undefined;
  /** What each attempt uses of the pacer's `limits`. */
  cost?: Cost | ((item: Item) => Cost) | undefined;
  /** How long the batch waits for an outage to end, before it throws the last error. The default is 1 h. */
  maxPause?: Duration | undefined;
  /** The batch throws after more than this many failed items. By default: over 100, if they are most of the items so far. */
  maxFailures?: number | undefined;
  checkpoint?: Checkpoint<Item> | undefined;
}

/** What became of one item. A result from the checkpoint has a report of no attempts, with the target that gave it. */
export type ItemResult<Item, Result> = { readonly item: Item; readonly report: Report } & (
  | { readonly ok: true; readonly value: Result; readonly error: undefined }
  | { readonly ok: false; readonly value: undefined; readonly error: unknown }
);
