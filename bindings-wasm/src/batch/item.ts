// One item of a batch: its call, and its record in the checkpoint.

import type { Clock } from "../base/clock.js";
import type { Report } from "../base/ending.js";
import type { Attempt } from "../call/attempt.js";
import { Loop } from "../call/loop.js";
import type { Machine } from "../call/machine.js";
import type { BatchMember, BatchVerdict } from "../call/options.js";
import { sleepUnless } from "../call/waiting.js";
import { badOption } from "../errors.js";
import type { Target } from "../limits/targets.js";
import type { Rules } from "../policy/rules.js";
import { core } from "../wasm/instance.js";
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
  setBack(event: "rest" | "hold", id: number, machine: Machine): void;
  wake(id: number): void;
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

export class BatchItem<Item> implements BatchMember {
  key: string | undefined;
  /** An earlier item with the same key, whose result this one shares. */
  original: BatchItem<Item> | undefined;
  /** What its call failed with, even if a fallback then gave a value. */
  lastError: unknown;
  #result: ItemResult<Item, unknown> | undefined;
  readonly #id: number;
  readonly #item: Item;
  readonly #job: Job<Item>;
  readonly #batch: Listener;
  /** Each item has its own signal, since an SDK may never remove the listener that it adds to one. */
  #controller: AbortController | undefined;
  #loop: Loop<unknown, unknown> | undefined;
  #answer: ((verdict: BatchVerdict) => void) | undefined;

  constructor(id: number, item: Item, job: Job<Item>, batch: Listener) {
    this.#id = id;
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
    return shared ? { ...shared, item: this.#item, report: shared.ok ? NO_CALL : shared.report } : this.#result;
  }

  /** Takes the item's result from the checkpoint if it is there, and says whether the item failed in an earlier run. */
  async recall(): Promise<boolean> {
    const { checkpoint } = this.#job.options;
    const found = await checkpoint?.store.checkpoints.recall(checkpoint.name, this.key as string);
    if (typeof found === "object") this.#succeed(found.value, NO_CALL);
    return found === "failed";
  }

  /** Makes the call and sets the result. It says whether an attempt succeeded, and does not reject. */
  async run(): Promise<boolean> {
    this.#controller = new AbortController();
    const { signal } = this.#controller;
    const outcome = await this.#call(signal).catch((error: unknown) => error);
    const { hasSucceeded, report } = this.#loop?.ending ?? { hasSucceeded: false, report: NO_CALL };
    this.#loop = this.#controller = undefined;
    if (hasSucceeded) this.#succeed(outcome, report);
    else this.#fail(outcome, report);
    if (!hasSucceeded) this.lastError = outcome;
    if (!hasSucceeded && signal.aborted) return false;
    if (this.key !== undefined) await this.#record(hasSucceeded, outcome, report);
    if (!hasSucceeded) await this.#fallBack(outcome, report);
    return hasSucceeded;
  }

  async #call(signal: AbortSignal): Promise<unknown> {
    const { operation, options, rules, clock } = this.#job;
    const call = Object.defineProperty((attempt: Attempt) => operation(this.#item, attempt), "name", {
      value: operation.name,
    });
    const cost = typeof options.cost === "function" ? options.cost(this.#item) : options.cost;
    const priority = options.priority ?? core().wasm.Batch.priority();
    const own = { cost, priority, signal, clock, fallback: undefined, startsAtTurn: true, batch: this };
    this.#loop = new Loop(call, { ...options, ...own }, rules);
    return this.#loop.run();
  }

  async #record(hasSucceeded: boolean, value: unknown, report: Report): Promise<void> {
    const [{ checkpoint }, key] = [this.#job.options, this.key as string];
    try {
      if (hasSucceeded) this.#succeed(await checkpoint?.store.checkpoints.record(checkpoint.name, key, value), report);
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

  rest(machine: Machine, delay: number): Promise<BatchVerdict> | undefined {
    if (!core().wasm.Batch.rests_for(machine.detail)) return undefined;
    const verdict = this.#ask("rest", machine);
    return sleepUnless(this.#job.clock, delay, verdict).then(() => {
      this.#batch.wake(this.#id);
      return verdict;
    });
  }

  hold(machine: Machine): Promise<BatchVerdict> {
    return this.#ask("hold", machine);
  }

  #ask(event: "rest" | "hold", machine: Machine): Promise<BatchVerdict> {
    return new Promise((resolve) => {
      this.#answer = resolve;
      this.#batch.setBack(event, this.#id, machine);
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
