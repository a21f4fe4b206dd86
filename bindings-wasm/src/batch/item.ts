// One item of a batch: its call, and its record in the checkpoint.

import type { Clock } from "../base/clock.js";
import type { Report } from "../base/ending.js";
import type { Attempt } from "../call/attempt.js";
import { Loop } from "../call/loop.js";
import type { Machine } from "../call/machine.js";
import type { BatchMember, BatchVerdict } from "../call/options.js";
import { isFailedResponse } from "../classify/responses.js";
import { badOption, RetryError } from "../errors.js";
import type { Target } from "../limits/targets.js";
import type { Rules } from "../policy/rules.js";
import { batchPart } from "../wasm/batch.js";
import type { EachOptions, ItemResult } from "./options.js";

/** What the items of one batch share. */
export interface Job<Item> {
  readonly operation: (item: Item, attempt: Attempt) => unknown;
  readonly options: EachOptions<Item, unknown, unknown, string | Target>;
  readonly rules: Rules;
  readonly clock: Clock;
}

/** What an item tells its batch. */
export interface Listener {
  readonly maxPause: number;
  begin(id: number): void;
  hedge(id: number): BatchVerdict;
  hold(id: number, machine: Machine): void;
  /** The checkpoint has failed, so any further item would be paid for and not kept. */
  halt(error: unknown): void;
}

const NO_CALL: Report = Object.freeze({
  reason: undefined,
  kind: undefined,
  attempts: 0,
  elapsed: 0,
  retryAfter: undefined,
  mayHaveTakenEffect: false,
});

const replayed = (target: string | undefined): Report => (target === undefined ? NO_CALL : { ...NO_CALL, target });

export class BatchItem<Item> implements BatchMember {
  readonly index: number;
  key: string | undefined;
  /** An earlier item with the same key, whose result this one shares. */
  original: BatchItem<Item> | undefined;
  /** What its call failed with, even if a fallback then gave a value. */
  #lastError: unknown;
  #result: ItemResult<Item, unknown> | undefined;
  readonly #item: Item;
  readonly #job: Job<Item>;
  readonly #batch: Listener;
  /** Each item has its own signal, since an SDK may never remove the listener that it adds to one. */
  #controller: AbortController | undefined;
  #loop: Loop<unknown, unknown> | undefined;
  #answer: ((verdict: BatchVerdict) => void) | undefined;

  constructor(index: number, item: Item, job: Job<Item>, batch: Listener) {
    this.index = index;
    this.#item = item;
    this.#job = job;
    this.#batch = batch;
    const key = job.options.checkpoint?.key(item);
    if (job.options.checkpoint && !(typeof key === "string" || typeof key === "bigint" || Number.isFinite(key))) {
      throw badOption("checkpoint.key", "must give text or a number", key);
    }
    this.key = key?.toString();
  }

  get result(): ItemResult<Item, unknown> | undefined {
    const shared = this.original?.result;
    return shared
      ? { ...shared, item: this.#item, report: shared.ok ? replayed(shared.report.target) : shared.report }
      : this.#result;
  }

  /** The result of an item that the probes had skipped when the batch stopped. */
  skipped(): ItemResult<Item, unknown> {
    const error = new RetryError("cancelled", "the batch stopped before it tried this item");
    return { item: this.#item, ok: false, value: undefined, error, report: { ...NO_CALL, reason: "cancelled" } };
  }

  /** What the batch throws if it stops for this item. A response is no error, so it becomes the cause of one. */
  errorToThrow(): unknown {
    const error = this.#lastError;
    if (!isFailedResponse(error)) return error;
    const message = `the batch stopped at a reply with the status ${error.status ?? error.statusCode}`;
    return new RetryError(this.#result?.report.reason ?? "cancelled", message, undefined, error);
  }

  /** Takes the item's result from the checkpoint if it is there, and says whether the item failed in an earlier run. */
  async recall(): Promise<boolean> {
    const { checkpoint } = this.#job.options;
    const found = await checkpoint?.store.checkpoints.recall(checkpoint.name, this.key as string);
    if (typeof found === "object") this.#succeed(found.value, replayed(found.target));
    return found === "failed";
  }

  /** Makes the call and sets the result. It does not reject. */
  async run(): Promise<"succeeded" | "failed" | "fell-back"> {
    this.#controller = new AbortController();
    const { signal } = this.#controller;
    const outcome = await this.#call(signal).catch((error: unknown) => error);
    const { hasSucceeded, report } = this.#loop?.ending ?? { hasSucceeded: false, report: NO_CALL };
    this.#loop = this.#controller = undefined;
    if (hasSucceeded) this.#succeed(outcome, report);
    else this.#fail(outcome, report);
    if (!hasSucceeded) this.#lastError = outcome;
    if (!hasSucceeded && signal.aborted) return "failed";
    if (this.key !== undefined) await this.#record(hasSucceeded, outcome, report);
    if (hasSucceeded) return "succeeded";
    await this.#fallBack(outcome, report);
    return this.#result?.ok ? "fell-back" : "failed";
  }

  async #call(signal: AbortSignal): Promise<unknown> {
    const { operation, options, rules, clock } = this.#job;
    const call = Object.defineProperty((attempt: Attempt) => operation(this.#item, attempt), "name", {
      value: operation.name,
    });
    const cost = typeof options.cost === "function" ? options.cost(this.#item) : options.cost;
    const priority = options.priority ?? batchPart().Batch.priority();
    const own = { cost, priority, signal, clock, fallback: undefined, batch: this };
    this.#loop = new Loop(call, { ...options, ...own }, rules);
    return this.#loop.run();
  }

  async #record(hasSucceeded: boolean, value: unknown, report: Report): Promise<void> {
    const [{ checkpoint }, key] = [this.#job.options, this.key as string];
    try {
      if (hasSucceeded)
        this.#succeed(await checkpoint?.store.checkpoints.record(checkpoint.name, key, value, report.target), report);
      else await checkpoint?.store.checkpoints.recordFailure(checkpoint.name, key);
    } catch (error) {
      this.#batch.halt(error);
    }
  }

  /** A fallback's value is not recorded, so a later run tries the item again. */
  async #fallBack(error: unknown, report: Report): Promise<void> {
    const { fallback } = this.#job.options;
    if (!fallback || report.reason === undefined || report.reason === "cancelled") return;
    try {
      this.#succeed(await fallback(error, report), report);
    } catch (thrown) {
      this.#fail(thrown, report);
    }
  }

  #succeed(value: unknown, report: Report): void {
    this.#result = { item: this.#item, ok: true, value, error: undefined, report };
  }

  #fail(error: unknown, report: Report): void {
    this.#result = { item: this.#item, ok: false, value: undefined, error, report };
  }

  get maxPause(): number {
    return this.#batch.maxPause;
  }

  begin(): void {
    this.#batch.begin(this.index);
  }

  hedge(): BatchVerdict {
    return this.#batch.hedge(this.index);
  }

  hold(machine: Machine): Promise<BatchVerdict> {
    return new Promise((resolve) => {
      this.#answer = resolve;
      this.#batch.hold(this.index, machine);
    });
  }

  tell(verdict: BatchVerdict): void {
    this.#answer?.(verdict);
  }

  announcePause(wait: number): void {
    this.#loop?.announcePause(wait);
  }

  abort(reason: unknown): void {
    this.#controller?.abort(reason);
  }
}
