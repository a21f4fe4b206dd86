// One attempt's stream of items. It is read up to its first content or error, and is then the caller's iterator.

import { onAbort } from "../base/abort.js";
import type { Delivery } from "../call/delivery.js";
import { badOption } from "../errors.js";
import { shareEnding } from "../telemetry/report.js";
import { Cell } from "../wasm/register.js";
import { streamsPart } from "../wasm/streams.js";
import { endedEarly, errorIn, noteIfUnreadable } from "./errors.js";

export type Source<Item> = AsyncIterable<Item> | ReadableStream<Item>;

interface Options<Item> {
  readonly isContent?: ((item: Item) => boolean | undefined) | undefined;
  readonly checkEnd?: boolean | undefined;
}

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

/** @internal */
export class Items<Item> implements AsyncIterableIterator<Item> {
  delivery: Delivery | undefined;
  /** The item that closed the stream, if it came before any content. */
  emptyEnd: Item | undefined;
  /** The first error that an item has reported. */
  reported: object | undefined;
  readonly #source: Source<Item>;
  readonly #iterator: AsyncIterator<Item>;
  readonly #isContent: Options<Item>["isContent"];
  readonly #progress: Cell;
  readonly #held: Item[] = [];
  /** What the item that reported it holds as its error, which may be a plain object. */
  #said: { data?: unknown } | undefined;
  #isOver = false;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(source: Source<Item>, { isContent, checkEnd }: Options<Item>) {
    this.#progress = new Cell(streamsPart().wasm.progress_new(checkEnd !== false));
    this.#source = source;
    this.#iterator = iteratorOf(source);
    this.#isContent = isContent;
  }

  async begin(signal: AbortSignal): Promise<this> {
    const unlisten = onAbort(signal, () => this.close());
    try {
      for (let isPreamble = true; isPreamble; ) {
        const { done, value } = await this.#iterator.next();
        if (done && this.#loaded().progress_finish() === "early") throw endedEarly();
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
      noteIfUnreadable(error);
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

  /** Gives the report to what the reader takes for the error. AI SDK 7 keeps only the `data` of a plain object. */
  shareReport(): void {
    shareEnding(this.reported, this.#said, this.#said?.data);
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
      if (step.done) await this.#end(delivery);
      else if (this.#read(step.value, undefined) === ERROR) await this.#report(delivery);
      return step;
    } catch (error) {
      if (this.#isOver) return { done: true, value: undefined };
      this.#isOver = true;
      return delivery.fail(error);
    }
  }

  async #report(delivery: Delivery): Promise<void> {
    await delivery.report(this.reported);
    this.shareReport();
  }

  async #end(delivery: Delivery): Promise<void> {
    const ending = this.#loaded().progress_finish();
    if (ending !== "quiet") throw ending === "early" ? endedEarly() : this.reported;
    await delivery.end(true);
    this.#isOver = true;
  }

  #read(item: Item, isContent: unknown): number {
    const signal = this.#loaded().progress_item(item, isContent == null ? undefined : Boolean(isContent));
    if (signal === ERROR) {
      this.reported = errorIn(item);
      this.#said = (item as { error?: object }).error;
    } else if ((item as { error?: unknown } | null | undefined)?.error instanceof Error) {
      // The AI SDK puts such an error in place of a chunk that it cannot read, which is no bug of the caller's.
      noteIfUnreadable((item as { error: Error }).error);
    }
    return signal;
  }

  #loaded(): ReturnType<typeof streamsPart>["wasm"] {
    streamsPart().progress.load(this.#progress);
    return streamsPart().wasm;
  }
}
