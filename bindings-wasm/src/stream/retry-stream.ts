// `retryStream`: an attempt lasts until the stream's first content, and nothing after that is ever repeated.

import type { Adapter } from "../call/adapter.js";
import type { Attempt } from "../call/attempt.js";
import { Delivery, readLimitsFor } from "../call/delivery.js";
import { Loop } from "../call/loop.js";
import type { Durations, LoopOptions, RetryOptions } from "../call/options.js";
import type { Target, TargetOf } from "../limits/targets.js";
import { BOOLEAN, type Check, FUNCTION, RETRY_CHECKS, readOptions } from "../policy/checks.js";
import { slipIn } from "./errors.js";
import { FailedStreams } from "./failed.js";
import { Items, type Source } from "./items.js";
import { CHECK_OPTIONS, SLIP_IN, UNTIL_EMPTY } from "./symbols.js";

export interface StreamOptions<Item = unknown, Entry extends string | Target = never>
  extends Omit<RetryOptions<never, never, Entry>, "until" | "fallback"> {
  /** Whether an item carries some of the answer. With `undefined`, Ritenta's own table of events decides. */
  isContent?: ((item: Item) => boolean | undefined) | undefined;
  /** With `false`, a stream may end anywhere, even before its closing event or its first item. */
  checkEnd?: boolean | undefined;
  /** Gives another stream when the run stops before any content. */
  fallback?: RetryOptions<never, AsyncIterable<Item>>["fallback"];
}

const STREAM_CHECKS = new Map<string, Check>([
  ...RETRY_CHECKS,
  ["isContent", FUNCTION],
  ["checkEnd", BOOLEAN],
  ["until", [() => false, "needs a result, which a stream does not have; isContent says where a stream begins"]],
]);

/** @internal Whether a stream keeps other calls waiting for as long as its call lasts. */
export const holdsPlace = ({
  pacer,
  breaker,
  targets,
}: { [Name in "pacer" | "breaker" | "targets"]?: unknown }): boolean => (pacer ?? breaker ?? targets) != null;

/**
 * Opens a stream, and retries until it gives its first content. After that every item passes and nothing is repeated.
 * A failure is thrown to the consumer, and `reportOf(error)` describes it. A consumer that stops early closes the source.
 */
export async function retryStream<Item, Entry extends string | Target = never, Text extends string = string>(
  open: (attempt: Attempt<TargetOf<Entry>>) => Source<Item> | PromiseLike<Source<Item>>,
  options: StreamOptions<Item, Entry> & Durations<Text> = {},
): Promise<AsyncIterable<Item>> {
  if (typeof open !== "function")
    throw new TypeError("retryStream needs a function that opens the stream on each attempt");
  const rules = readOptions(options, STREAM_CHECKS);
  const untilEmpty: ((end: unknown) => boolean) | undefined = Reflect.get(options, UNTIL_EMPTY);
  const failed = new FailedStreams<Items<Item>>();
  const adapter: Adapter<Items<Item>> = {
    name: open.name || undefined,
    streams: true,
    identity: () => Function.prototype.toString.call(open),
    discard: (items) => items.close(),
    isStream: (items) => untilEmpty === undefined || items.emptyEnd === undefined,
    isKeptOpen: (error) => failed.isOpen(error),
    deliver(items, delivery) {
      items.delivery = delivery.limit(readLimitsFor(rules, "content"), holdsPlace(options));
    },
  };
  const operation = async (attempt: Attempt): Promise<Items<Item>> => {
    failed.close();
    const items = await new Items(await open(attempt as Attempt<TargetOf<Entry>>), options).begin(attempt.signal);
    if (items.reported === undefined) return items;
    failed.keep(items.reported, items);
    throw items.reported;
  };
  const settings = untilEmpty ? { ...options, until: (items: Items<Item>) => untilEmpty(items.emptyEnd) } : options;
  try {
    return await new Loop(operation, settings as LoopOptions<Items<Item>, AsyncIterable<Item>>, rules, adapter).run();
  } catch (error) {
    const items = failed.take(error);
    if (items === undefined) throw error;
    const delivery = new Delivery(() => items.close(), options.signal ?? undefined);
    items.delivery = delivery.limit(readLimitsFor(rules, "content"), false);
    items.shareReport();
    return items;
  } finally {
    failed.close();
  }
}
Object.defineProperties(retryStream, {
  [CHECK_OPTIONS]: { value: (options: unknown) => readOptions(options, STREAM_CHECKS) },
  [SLIP_IN]: { value: slipIn },
});
