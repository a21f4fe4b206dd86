import { defaultClock } from "../base/timers.js";
import type { Attempt } from "../call/attempt.js";
import { limitsOf } from "../call/limits.js";
import type { Durations } from "../call/options.js";
import type { Target, TargetOf } from "../limits/targets.js";
import { type Check, type Checks, isFunction, RETRY_CHECKS, readOptions } from "../policy/checks.js";
import { Batch, newMachine } from "./batch.js";
import type { Job } from "./item.js";
import type { EachOptions, ItemResult } from "./options.js";

const eachChecks = (): Checks =>
  new Map<string, Check>([
    ...RETRY_CHECKS,
    ["idempotencyKey", [() => false, "would be shared by every item; use attempt.idempotencyKey, or the item's id"]],
    ["concurrency", [(value) => value === value >>> 0, "must be a whole number from 1 to 10000"]],
    ["maxPause", [() => true, ""]],
    ["maxFailures", [(value) => value === value >>> 0 || value === Infinity, "must be a whole number, or Infinity"]],
    [
      "cost",
      [
        (value) => isFunction(value) || RETRY_CHECKS.get("cost")?.[0](value) === true,
        "must be an object such as { tokens: 1200 }, or a function of the item",
      ],
    ],
    [
      "checkpoint",
      [
        ({ store, name, key, parse }) =>
          store?.checkpoints !== undefined && typeof name === "string" && isFunction(key) && !parse,
        "must have a store from ritenta/idempotency, a name, and a function that gives an item's key, and no parse",
      ],
    ],
  ]);

/**
 * Calls `operation` for each item, with retries, and gives the results in the items' order. An item that fails is a
 * result, and the batch goes on. In an outage it pauses, and after `maxPause`, `maxFailures`, a spent quota or a
 * rejected key it throws that error. Leaving the loop aborts the attempts in flight. Bad options throw before any item is read.
 */
export function retryEach<
  Item,
  Result,
  Fallback = never,
  Entry extends string | Target = never,
  Text extends string = string,
>(
  items: Iterable<Item> | AsyncIterable<Item>,
  operation: (item: Item, attempt: Attempt<TargetOf<Entry>>) => Result | PromiseLike<Result>,
  options: EachOptions<Item, Result, Fallback, Entry> & Durations<Text> = {},
): AsyncGenerator<ItemResult<Item, Result | Fallback>, void, undefined> {
  if (!(Symbol.iterator in Object(items) || Symbol.asyncIterator in Object(items)) || !isFunction(operation)) {
    throw new TypeError("retryEach needs items and a function, as in retryEach(rows, (row) => work(row))");
  }
  const rules = readOptions(options, eachChecks());
  const job = { operation, options: { ...options }, rules, clock: options.clock ?? defaultClock() } as Job<Item>;
  checkTogether(job);
  return results(items, job) as AsyncGenerator<ItemResult<Item, Result | Fallback>, void, undefined>;
}

/** Refuses now what the batch, its store or an item's call would refuse later. */
function checkTogether<Item>({ options, rules, clock }: Job<Item>): void {
  const { checkpoint, cost } = options;
  newMachine(options).free();
  checkpoint?.store.checkpoints.check(checkpoint.name);
  if (typeof cost === "function") return;
  limitsOf(options)?.newCall({ rules, clock, start: clock.now() }, { ...options, cost });
}

async function* results<Item>(
  items: Iterable<Item> | AsyncIterable<Item>,
  job: Job<Item>,
): AsyncGenerator<ItemResult<Item, unknown>, void, undefined> {
  const batch = new Batch(items, job);
  try {
    for (let result = await batch.next(); result; result = await batch.next()) yield result;
  } finally {
    await batch.close();
  }
}
