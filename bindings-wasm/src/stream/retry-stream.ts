// `retryStream`: an attempt lasts until the stream's first content, and nothing after that is ever repeated.

import { onAbort } from "../base/abort.js";
import type { Adapter } from "../call/adapter.js";
import type { Attempt } from "../call/attempt.js";
import { type Delivery, patienceFor } from "../call/delivery.js";
import { Loop } from "../call/loop.js";
import type { Durations, LoopOptions, RetryOptions } from "../call/options.js";
import { foundAs } from "../classify/classify.js";
import { badOption, StreamError } from "../errors.js";
import type { Target, TargetOf } from "../limits/targets.js";
import { BOOLEAN, type Check, FUNCTION, RETRY_CHECKS, readOptions } from "../policy/checks.js";
import { core } from "../wasm/instance.js";
import { Cell } from "../wasm/register.js";
import { CHECK_OPTIONS, UNTIL_EMPTY } from "./symbols.js";

type Source<Item> = AsyncIterable<Item> | ReadableStream<Item>;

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

/** The numbers that the core's `progress_item` gives. */
const [PREAMBLE, ERROR, END] = [0, 2, 3];

function iteratorOf<Item>(source: Source<Item>): AsyncIterator<Item> {
  // A reader can be cancelled in the middle of a read, and Safari's streams are not iterable.
  if (typeof (source as ReadableStream | undefined)?.getReader === "function") {
    const reader = (source as ReadableStream<Item>).getReader();
    const done = { done: true, value: undefined } as const;
    return {
      next: () => reader.read() as Promise<IteratorResult<Item>>,
      return: () => reader.cancel().then(() => done),
    };
  }
  if (Symbol.asyncIterator in Object(source)) return (source as AsyncIterable<Item>)[Symbol.asyncIterator]();
  throw badOption("the function's result", "must be an async iterable or a ReadableStream", source);
}

/** The AI SDK yields the error itself. Other SDKs yield what the server said. */
function errorIn(item: unknown): unknown {
  const { error } = item as { error?: unknown };
  if (error instanceof Error) return error;
  return reportedError(JSON.stringify(item));
}

/** @internal */
export const reportedError = (body: string): StreamError =>
  foundAs(new StreamError("The stream reported an error", body), core().wasm.reported_failure(body, Date.now()));

/** @internal */
export const endedEarly = (): StreamError =>
  foundAs(new StreamError("The stream ended before its closing event"), core().wasm.unanswered());

/** @internal Whether a stream keeps other calls waiting for as long as its call lasts. */
export const holdsPlace = ({
  pacer,
  breaker,
  targets,
}: { [Name in "pacer" | "breaker" | "targets"]?: unknown }): boolean => (pacer ?? breaker ?? targets) != null;

/** One attempt's stream. It is read up to its first content, and is then the caller's iterator. */
class Items<Item> implements AsyncIterableIterator<Item> {
  delivery: Delivery | undefined;
  /** The item that closed the stream, if it came before any content. */
  emptyEnd: Item | undefined;
  readonly #source: Source<Item>;
  readonly #iterator: AsyncIterator<Item>;
  readonly #isContent: StreamOptions<Item>["isContent"];
  readonly #progress: Cell;
  readonly #held: Item[] = [];
  #isOver = false;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(source: Source<Item>, { isContent, checkEnd }: Pick<StreamOptions<Item>, "isContent" | "checkEnd">) {
    this.#progress = new Cell(core().wasm.progress_new(checkEnd !== false));
    this.#source = source;
    this.#iterator = iteratorOf(source);
    this.#isContent = isContent;
  }

  async begin(signal: AbortSignal): Promise<this> {
    const unlisten = onAbort(signal, () => this.close());
    try {
      for (let isPreamble = true; isPreamble; ) {
        const { done, value } = await this.#iterator.next();
        if (done && !this.#loaded().progress_finish()) throw endedEarly();
        if (done) break;
        signal.throwIfAborted();
        this.#held.push(value);
        const reading = this.#read(value, this.#isContent?.(value));
        if (reading === END) this.emptyEnd = value;
        isPreamble = reading === PREAMBLE;
      }
      return this;
    } catch (error) {
      this.close();
      throw error;
    } finally {
      unlisten();
    }
  }

  /** Closing is not awaited, since a generator that is stuck in a read would never let it finish. */
  close(): void {
    // The streams of OpenAI's and Anthropic's SDKs have a controller, which ends a read that is stuck.
    (this.#source as { controller?: Partial<AbortController> }).controller?.abort?.();
    Promise.resolve()
      .then(() => this.#iterator.return?.())
      .catch(() => {});
  }

  next(): Promise<IteratorResult<Item>> {
    const step = this.#turn.then(() => this.#step());
    this.#turn = step.catch(() => {});
    return step;
  }

  async return(): Promise<IteratorResult<Item>> {
    this.#isOver = true;
    await this.delivery?.end(false);
    return { done: true, value: undefined };
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  async #step(): Promise<IteratorResult<Item>> {
    const delivery = this.delivery;
    if (!this.#isOver && this.#held.length > 0) return { done: false, value: this.#held.shift() as Item };
    if (this.#isOver || !delivery) return { done: true, value: undefined };
    try {
      const step = await delivery.read(() => Promise.resolve(this.#iterator.next()));
      if (!step.done) this.#read(step.value, undefined);
      else if (this.#loaded().progress_finish()) await delivery.end(true);
      else throw endedEarly();
      this.#isOver ||= step.done === true;
      return step;
    } catch (error) {
      if (this.#isOver) return { done: true, value: undefined };
      this.#isOver = true;
      return delivery.fail(error);
    }
  }

  #read(item: Item, isContent: unknown): number {
    const signal = this.#loaded().progress_item(item, isContent == null ? undefined : Boolean(isContent));
    if (signal === ERROR) throw errorIn(item);
    return signal;
  }

  #loaded(): ReturnType<typeof core>["wasm"] {
    core().progress.load(this.#progress);
    return core().wasm;
  }
}

/**
 * Opens a stream, and retries until it gives its first content. After that nothing is repeated: a failure is thrown
 * to the consumer, and `reportOf(error)` describes it. A consumer that stops early closes the source.
 */
export async function retryStream<Item, Entry extends string | Target = never, Text extends string = string>(
  open: (attempt: Attempt<TargetOf<Entry>>) => Source<Item> | PromiseLike<Source<Item>>,
  options: StreamOptions<Item, Entry> & Durations<Text> = {},
): Promise<AsyncIterable<Item>> {
  if (typeof open !== "function")
    throw new TypeError("retryStream needs a function that opens the stream on each attempt");
  const rules = readOptions(options, STREAM_CHECKS);
  const untilEmpty: ((end: unknown) => boolean) | undefined = Reflect.get(options, UNTIL_EMPTY);
  const adapter: Adapter<Items<Item>> = {
    name: open.name || undefined,
    streams: true,
    identity: () => Function.prototype.toString.call(open),
    discard: (items) => items.close(),
    isStream: (items) => untilEmpty === undefined || items.emptyEnd === undefined,
    deliver(items, delivery) {
      items.delivery = delivery.limit(patienceFor(rules, "content"), holdsPlace(options));
    },
  };
  const operation = async (attempt: Attempt): Promise<Items<Item>> =>
    new Items(await open(attempt as Attempt<TargetOf<Entry>>), options).begin(attempt.signal);
  const settings = untilEmpty ? { ...options, until: (items: Items<Item>) => untilEmpty(items.emptyEnd) } : options;
  return await new Loop(operation, settings as LoopOptions<Items<Item>, AsyncIterable<Item>>, rules, adapter).run();
}
Object.defineProperty(retryStream, CHECK_OPTIONS, { value: (options: unknown) => readOptions(options, STREAM_CHECKS) });
