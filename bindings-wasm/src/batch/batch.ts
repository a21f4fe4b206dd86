// The driver of the core's batch machine. It reads the source, starts the items' calls and passes on their verdicts.
import type { Batch as CoreBatch } from "#glue/batch";
import { onAbort, throwIfAborted } from "../base/abort.js";
import { systemClock } from "../base/timers.js";
import { TIMER_ERROR } from "../call/loop.js";
import type { Machine } from "../call/machine.js";
import type { BatchVerdict } from "../call/options.js";
import { checked } from "../errors.js";
import { batchPart } from "../wasm/batch.js";
import { BatchItem, type Job, type Listener } from "./item.js";
import type { EachOptions, ItemResult } from "./options.js";

type Action =
  | ["read"]
  | ["start" | "stop", id: number]
  | ["tell", id: number, verdict: BatchVerdict]
  | ["announce", id: number, wait: number]
  | ["wait", until: number | undefined];

export function newMachine(options: Pick<EachOptions<never>, "concurrency" | "maxPause" | "maxFailures">): CoreBatch {
  const { concurrency, maxPause, maxFailures } = options;
  return checked(
    () => new (batchPart().Batch)(concurrency, maxPause, maxFailures && Math.min(maxFailures, 2 ** 32 - 1)),
  );
}

export class Batch<Item> implements Listener {
  readonly maxPause: number;
  readonly #job: Job<Item>;
  readonly #source: Iterator<Item> | AsyncIterator<Item>;
  readonly #machine: CoreBatch;
  /** The items whose results have not been given, by number and by key, and the number of the first. */
  readonly #items = new Map<number, BatchItem<Item>>();
  readonly #byKey = new Map<string, BatchItem<Item>>();
  #first = 0;
  readonly #calls = new Set<Promise<void>>();
  #sourceState: "idle" | "reading" | "ended" = "idle";
  /** Gives the error that follows the last result. */
  #failure: (() => unknown) | undefined;
  #timer: { until: number; controller: AbortController } | undefined;
  #wakeConsumer: (() => void) | undefined;
  #isPolling = false;
  #isAborted = false;
  readonly #unlisten: (() => void) | undefined;

  constructor(items: Iterable<Item> | AsyncIterable<Item>, job: Job<Item>) {
    const { signal } = job.options;
    throwIfAborted(signal ?? undefined);
    this.#job = job;
    this.#source =
      (items as AsyncIterable<Item>)[Symbol.asyncIterator]?.() ?? (items as Iterable<Item>)[Symbol.iterator]();
    this.#machine = newMachine(job.options);
    this.maxPause = this.#machine.max_pause();
    this.#unlisten = signal ? onAbort(signal, () => this.#abort(signal.reason)) : undefined;
  }

  /** The next result, or nothing after the last. */
  async next(): Promise<ItemResult<Item, unknown> | undefined> {
    for (this.#poll(); ; ) {
      throwIfAborted(this.#job.options.signal ?? undefined);
      if (this.#machine.take()) return this.#takeFirst();
      if (this.#machine.is_done()) break;
      await new Promise<void>((resolve) => {
        this.#wakeConsumer = resolve;
      });
    }
    if (this.#failure) throw this.#failure();
    return undefined;
  }

  #takeFirst(): ItemResult<Item, unknown> | undefined {
    const item = this.#items.get(this.#first);
    this.#items.delete(this.#first++);
    if (item?.key !== undefined && !item.original) this.#byKey.delete(item.key);
    return item?.result ?? item?.skipped();
  }

  /** Ends every call, lets the results that have come reach the checkpoint, and closes the source. */
  async close(): Promise<void> {
    this.#unlisten?.();
    this.#abort(new DOMException("The batch's results are no longer needed", "AbortError"));
    await Promise.all(this.#calls);
    this.#machine.free();
    if (this.#sourceState === "ended") return;
    const closing = Promise.resolve(this.#source.return?.());
    // A generator closes only after the read that is under way, which may never end.
    if (this.#sourceState === "reading") closing.catch(() => {});
    else await closing;
  }

  #abort(reason: unknown): void {
    if (this.#isAborted) return;
    this.#isAborted = true;
    for (const item of this.#items.values()) item.abort(reason);
    this.#machine.stop();
    this.#poll();
  }

  begin(id: number): void {
    this.#machine.begin(id);
  }

  hedge(id: number): BatchVerdict {
    return this.#machine.hedge(id);
  }

  hold(id: number, call: Machine): void {
    const now = this.#job.clock.now();
    batchPart().call.load(call.cell);
    this.#machine.hold(id, now);
    this.#poll();
  }

  halt(error: unknown): void {
    this.#failure ??= () => error;
    this.#machine.stop();
  }

  /** An action may lead straight to another event, which the loop that is under way then sees. */
  #poll(): void {
    if (this.#isPolling) return;
    this.#isPolling = true;
    try {
      while (this.#perform(this.#machine.poll(this.#job.clock.now())));
    } finally {
      this.#isPolling = false;
    }
    this.#wakeConsumer?.();
  }

  /** Says whether there may be more to do. */
  #perform(action: Action): boolean {
    if (action[0] === "wait") this.#setTimer(action[1]);
    else if (action[0] === "read") void this.#read();
    else {
      const item = this.#items.get(action[1]) as BatchItem<Item>;
      if (action[0] === "tell") item.tell(action[2]);
      else if (action[0] === "announce") item.announcePause(action[2]);
      else if (action[0] === "start") this.#start(action[1], item);
      else this.#failure ??= () => item.errorToThrow();
    }
    return action[0] !== "wait";
  }

  #setTimer(until: number | undefined): void {
    if (until === this.#timer?.until) return;
    this.#timer?.controller.abort("The wait is over");
    this.#timer = undefined;
    if (until === undefined) return;
    const [{ clock }, timer] = [this.#job, { until, controller: new AbortController() }];
    this.#timer = timer;
    const delay = Math.max(until - clock.now(), 0) + (clock === systemClock ? TIMER_ERROR : 0);
    const wake = (): void => {
      if (this.#timer !== timer) return;
      this.#timer = undefined;
      this.#machine.slept(until, clock.now());
      this.#poll();
    };
    clock.sleep(delay, timer.controller.signal).then(wake, () => {});
  }

  #start(id: number, item: BatchItem<Item>): void {
    const call = item.run().then((outcome) => {
      this.#calls.delete(call);
      this.#machine.finish(id, outcome);
      this.#poll();
    });
    this.#calls.add(call);
  }

  /** After a failure here, the items that were read before it are finished and given first. */
  async #read(): Promise<void> {
    try {
      const next = await this.#nextOfSource();
      if (this.#isAborted) return;
      if (next.done) this.#machine.end_source();
      else await this.#add(new BatchItem(this.#first + this.#items.size, next.value, this.#job, this));
    } catch (error) {
      this.#failure ??= () => error;
      if (!this.#isAborted) this.#machine.end_source();
    }
    if (!this.#isAborted) this.#poll();
  }

  async #nextOfSource(): Promise<IteratorResult<Item>> {
    let hasMore = false;
    this.#sourceState = "reading";
    try {
      const next = await this.#source.next();
      hasMore = !next.done;
      return next;
    } finally {
      this.#sourceState = hasMore ? "idle" : "ended";
    }
  }

  async #add(item: BatchItem<Item>): Promise<void> {
    const { key } = item;
    item.original = key === undefined ? undefined : this.#byKey.get(key);
    const failedBefore = key !== undefined && !item.original && (await item.recall());
    if (this.#isAborted || !this.#machine.add(Boolean(item.original ?? item.result), failedBefore)) return;
    this.#items.set(this.#first + this.#items.size, item);
    if (key !== undefined && !item.original) this.#byKey.set(key, item);
  }
}
