// Turns what an attempt returned or threw into an event for the call machine, asking the caller's predicates on the way.

import { orAbort, throwIfAborted } from "../base/abort.js";
import { choose, describedFailure } from "../classify/choose.js";
import { type Examination, examineWithBody } from "../classify/classify.js";
import { isUnread, responseOf } from "../classify/describe.js";
import { withDoubt, withFinding } from "../classify/finding.js";
import { examineResponse, isFailedResponse, type Returned } from "../classify/responses.js";
import { RetryError } from "../errors.js";
import { endingOf, reportOf } from "../telemetry/report.js";
import { core } from "../wasm/instance.js";
import type { Adapter, HttpAdapter } from "./adapter.js";
import { LazyAttempt } from "./attempt.js";
import type { CallEvents, Last } from "./call-events.js";
import type { Flight } from "./flight.js";
import { Event, type Machine } from "./machine.js";
import { type Nesting, noteEffect } from "./nesting.js";
import type { LoopOptions } from "./options.js";

export class Judge<Result> {
  last: Last | undefined;
  /** The last error that an attempt threw. */
  #lastThrown: unknown;
  /** The failed response that the function returned last, which stays readable until another attempt has ended. */
  #returned: Returned | undefined;
  readonly #machine: Machine;
  readonly #events: CallEvents;
  readonly #options: LoopOptions<Result, unknown>;
  readonly #adapter: Adapter<Result> | undefined;
  readonly #nesting: Nesting;
  readonly #prepare: () => void;

  constructor(
    machine: Machine,
    events: CallEvents,
    options: LoopOptions<Result, unknown>,
    adapter: Adapter<Result> | undefined,
    nesting: Nesting,
    prepare: () => void,
  ) {
    this.#nesting = nesting;
    this.#prepare = prepare;
    this.#machine = machine;
    this.#events = events;
    this.#options = options;
    this.#adapter = adapter;
  }

  /** Gives a promise only if there is something to wait for, since a success should cost little. */
  result(flight: Flight<Result>, result: Result, hasRival: boolean): Promise<void> | undefined {
    const [http, { until }, number] = [this.#adapter?.http, this.#options, flight.attempt.attempt];
    this.#keep({ value: result, threw: false });
    LazyAttempt.keepSignalWith(flight.attempt, result);
    if (http) flight.observe(http.headers(result));
    if (http?.isFailure(result)) return this.#reply(flight, http, result, hasRival);
    const isStream = this.#adapter?.isStream(result);
    if (until && !isStream) return this.#poll(number, result, until);
    if (!this.#adapter && isFailedResponse(result)) return this.#response(flight, result);
    return void this.#machine.handle(isStream ? Event.Content : Event.Succeeded, number);
  }

  async error(flight: Flight<Result>, error: unknown): Promise<void> {
    this.#keep({ value: error, threw: true });
    this.#lastThrown = error;
    throwIfAborted(this.#signal);
    if (!flight.timedOut) {
      const examined = examineWithBody(error);
      const read = examined instanceof Promise ? await orAbort(examined, this.#signal) : examined;
      return this.#fail(flight, read, (rule) => rule(error));
    }
    flight.abort(error, (result) => this.#adapter?.discard(result));
    this.#prepare();
    this.#machine.handle(Event.TimedOut, flight.attempt.attempt);
    this.#events.noteFailure(this.#machine, this.last);
  }

  /** Puts the report on the last error or reply of a call that gives up. A call that has neither gets an error of its own. */
  attachReport(): void {
    const http = this.#adapter?.http;
    const status = this.#machine.status();
    const preferred = this.#events.endsWith(status, this.last);
    if (preferred && preferred !== this.last) this.#keep(preferred);
    const { reason = "cancelled" } = status.report;
    if (this.last === undefined || !(this.last.threw || http || this.#returned)) {
      const message = `${this.last ? "until turned down the last result, and " : ""}${this.#machine.explanation()}`;
      this.last = {
        ...this.last,
        value: new RetryError(reason, message, this.last?.value, this.#lastThrown),
        threw: true,
      };
    } else if (reason === "unsafe" && this.#needsAdvice(this.last)) {
      const value = new RetryError(reason, core().wasm.advice_on_keys(), undefined, this.last.value);
      this.last = { ...this.last, value };
    }
    // An SDK that turns a reply into an error of its own usually keeps the headers.
    this.#events.attachReport(status, this.last, this.last.threw || http?.headers(this.last.value as Result));
  }

  /** Whether only a key of the caller's own would have let the run go on, and its last error does not say so. */
  #needsAdvice({ value, threw }: Last): boolean {
    const hasAdvice = value instanceof RetryError && reportOf(value)?.reason === "unsafe";
    return threw && !hasAdvice && this.#nesting.inside(false).hazard === "key";
  }

  /** Whether the last attempt has left a result or a response that the caller may still read. */
  get holdsResult(): boolean {
    const { value, threw, chain = [] } = this.last ?? {};
    if (this.#adapter?.isKeptOpen?.(value)) return true;
    return threw === false || chain.some((each) => isUnread(each) || isUnread(responseOf(each)));
  }

  get #signal(): AbortSignal | undefined {
    return this.#options.signal ?? undefined;
  }

  #keep(last: Last): void {
    if (this.#returned !== last.value) this.#returned?.body?.cancel?.().catch(() => {});
    this.#returned = undefined;
    this.last = last;
  }

  async #response(flight: Flight<Result>, response: Returned): Promise<void> {
    const failed = await orAbort(examineResponse(response, this.#options.batch !== undefined), this.#signal);
    if (!failed) return this.#machine.handle(Event.Succeeded, flight.attempt.attempt);
    this.#returned = response;
    // An inner run that ended with this response knows its request, and has said whether that may be repeated.
    if (failed[1] && endingOf(response) === undefined) noteEffect(flight.scope);
    await this.#fail(flight, failed[0], async (rule) => {
      try {
        return await rule(response);
      } catch (error) {
        // A rule that was written for errors may trip over a response, and so has no answer for it.
        if (error instanceof TypeError) return undefined;
        throw error;
      }
    });
  }

  async #poll(number: number, result: Result, until: (result: Result) => unknown): Promise<void> {
    const http = this.#adapter?.http;
    const verdict = await orAbort(http ? http.lend(result, until) : until(result), this.#signal);
    const failure = describedFailure(verdict);
    if (verdict && !failure) return this.#machine.handle(Event.Succeeded, number);
    this.last = { value: result, threw: false, chain: [result] };
    this.#nesting.readEndings([result]);
    this.#prepare();
    this.#machine.failed(number, undefined, failure ?? "absent");
    this.#events.noteFailure(this.#machine, this.last);
  }

  async #reply(flight: Flight<Result>, http: HttpAdapter<Result>, reply: Result, hasRival: boolean): Promise<void> {
    await this.#fail(flight, await orAbort(http.examine(reply), this.#signal), (rule) => http.lend(reply, rule));
    // The hedge beside it is still in flight, so no hook and no caller will see this reply.
    if (hasRival) this.#adapter?.discard(reply);
  }

  async #fail(
    flight: Flight<Result>,
    { found, status, chain }: Examination,
    ask: Parameters<typeof choose>[2],
  ): Promise<void> {
    const { on } = this.#options;
    this.last = this.last && { ...this.last, status, chain };
    this.#nesting.readEndings(chain);
    const choice =
      on && withFinding(found).wants_choice() ? await orAbort(choose(on, found, ask), this.#signal) : "absent";
    this.#prepare();
    const redirected = this.#adapter?.http?.wasRedirected(flight.attempt);
    this.#machine.failed(flight.attempt.attempt, redirected ? withDoubt(found) : found, choice);
    this.#events.noteFailure(this.#machine, this.last);
  }
}
