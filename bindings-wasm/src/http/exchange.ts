// The attempts of one request: sending each, and reading what its response says about another.

import { keepWith } from "../base/abort.js";
import { cloneOf, close, peek, showAsFetched } from "../base/peek.js";
import type { Adapter, HttpAdapter } from "../call/adapter.js";
import { LazyAttempt } from "../call/attempt.js";
import { Delivery, type ReadLimits, readLimitsFor } from "../call/delivery.js";
import { noteEffect } from "../call/nesting.js";
import { live } from "../call/scopes.js";
import { type Examination, examineReply } from "../classify/classify.js";
import { unanswered } from "../classify/finding.js";
import type { Rules } from "../policy/rules.js";
import { reportedFailure } from "../stream/errors.js";
import { FailedStreams } from "../stream/failed.js";
import { holdsPlace } from "../stream/retry-stream.js";
import { httpPart } from "../wasm/http.js";
import { constants, core } from "../wasm/instance.js";
import { Incoming } from "./incoming.js";
import type { Outgoing } from "./outgoing.js";
import { canSeeRedirects, isRedirect, redirectOf } from "./redirect.js";

/** The options of `createFetch` that bear on one exchange. */
interface Options {
  readonly idempotent?: boolean | undefined;
  readonly waitFor?: string | undefined;
  readonly checkEnd?: boolean | undefined;
  readonly pacer?: unknown;
  readonly until?: unknown;
}

export class Exchange implements Adapter<Response>, HttpAdapter<Response> {
  readonly name = "fetch";
  readonly http = this;
  readonly streams: boolean;
  readonly isIdempotentByMethod: boolean;
  readonly #fetch: typeof fetch;
  readonly #request: Outgoing;
  readonly #redirects: "harmless" | "watched" | "unseen";
  readonly #isRepeatable: boolean;
  #hasSent = false;
  /** The GET to which the request was redirected. The request itself is then never sent again. */
  #followUp: [string, RequestInit] | undefined;
  /** The attempts in which an earlier request may have been accepted. */
  readonly #redirected = new WeakSet<LazyAttempt>();
  /** The bodies of failed responses that have been looked for. */
  readonly #bodies = new WeakMap<Response, Promise<Uint8Array | undefined>>();
  /** The streams whose call lasts until they end. */
  readonly #followed = new Map<Response, [Incoming, ReadLimits]>();
  /** The bodies that hold nothing but an error, under a good status. */
  readonly #onlyErrors = new Map<Response, string>();
  readonly #failed = new FailedStreams<Incoming>();
  readonly #options: Options;
  readonly #rules: Rules;
  readonly #began = performance.now();

  constructor(send: typeof fetch, request: Outgoing, options: Options, rules: Rules) {
    this.#options = options;
    this.#rules = rules;
    this.#fetch = send;
    this.#request = request;
    this.streams = options.waitFor === "content";
    this.isIdempotentByMethod = request.isIdempotentByMethod;
    this.#isRepeatable = options.idempotent ?? (this.isIdempotentByMethod || request.hasKey);
    if (this.#isRepeatable || !request.followsRedirects) this.#redirects = "harmless";
    else this.#redirects = canSeeRedirects(request) ? "watched" : "unseen";
    if (this.#redirects === "watched") request.stopAtRedirects();
  }

  get onlyReads(): boolean {
    return httpPart().only_reads(this.#request.method);
  }

  get key(): "own" | "generated" | undefined {
    if (this.#request.addsKey) return "generated";
    return this.#request.hasKey ? "own" : undefined;
  }

  get scope(): Outgoing["scope"] {
    return this.#request.scope;
  }

  get entry(): Outgoing["entry"] {
    return this.#request.entry;
  }

  get isAccepted(): boolean {
    return this.#followUp !== undefined;
  }

  /** The service, so that an outage of one costs the others no attempts. */
  identity(): string {
    const { url } = this.#request;
    return URL.canParse(url) ? new URL(url).host : "";
  }

  /** Waits for the run. If that stops at a stream's error event, the caller gets that stream, as from a bare fetch. */
  async outcomeOf(run: Promise<Response>): Promise<Response> {
    try {
      return await run;
    } catch (error) {
      const incoming = this.#failed.take(error);
      if (incoming === undefined) throw error;
      return incoming.shown();
    } finally {
      this.#failed.close();
    }
  }

  async send(attempt: LazyAttempt): Promise<Response> {
    this.#failed.close();
    const isRetry = this.#hasSent;
    this.#hasSent = true;
    const response = await (this.#followUp ? this.#follow(this.#followUp, attempt) : this.#exchange(attempt, isRetry));
    // A signal that follows two others must live for as long as the body that it can abort.
    if (response.body && LazyAttempt.isAbortable(attempt)) keepWith(response.body, attempt.signal);
    // The body of node-fetch is no web stream, and is left alone.
    return typeof response.body?.getReader === "function" ? this.#receive(response) : response;
  }

  async #exchange(attempt: LazyAttempt, isRetry: boolean): Promise<Response> {
    const [send, request] = [this.#fetch, this.#request];
    // A signal costs fetch time, and opts out of Next.js's memoizing: a first attempt gets none that it does not need.
    const needsSignal = isRetry || (LazyAttempt.isAbortable(attempt) && attempt.signal !== request.signal);
    // A response says whether it was redirected. An error does not, so it may have been.
    if (this.#redirects === "unseen" && request.isReplayable) this.#redirected.add(attempt);
    const response = await send(...request.arguments(needsSignal ? attempt.signal : undefined, isRetry));
    const isOursToFollow = this.#redirects === "watched" && isRedirect(response);
    if (response.redirected || isOursToFollow) this.#redirected.add(attempt);
    else this.#redirected.delete(attempt);
    if (!isOursToFollow) return response;
    close(response.body);
    const next = redirectOf(request, response);
    if (next[1].method === "GET") this.#followUp = next;
    return this.#follow(next, attempt);
  }

  async #follow([url, init]: [string, RequestInit], attempt: LazyAttempt): Promise<Response> {
    const send = this.#fetch;
    return showAsFetched(await send(url, { ...init, redirect: "follow", signal: attempt.signal }), {
      redirected: true,
    });
  }

  /** Reads as much of the body as belongs to the attempt, and puts the rest under its limits. */
  async #receive(response: Response): Promise<Response> {
    const { waitFor, checkEnd, pacer, until } = this.#options;
    const isFailure = this.isFailure(response);
    const awaitsContent = waitFor === "content" && httpPart().has_answer(response.status);
    const incoming = new Incoming(response, awaitsContent ? this.#request.header("user-agent") : "");
    if (awaitsContent) await incoming.awaitContent(checkEnd !== false);
    const { handover } = incoming;
    const limits = readLimitsFor(this.#rules, handover, performance.now() - this.#began);
    const isFollowed = awaitsContent ? handover !== "body" : handover === "stream" && !isFailure && pacer && !until;
    // A body that breaks is a lost reply, which the runs around this request must hear of.
    const outer = this.#isRepeatable || isFailure || handover === "stream" ? undefined : live(this.scope);
    if (!awaitsContent && !isFollowed && !outer && (limits[0] ?? limits[1]) === undefined) return response;

    // Until the call hands a stream over, or for good if it is no stream, the body has only its own limits.
    incoming.delivery = new Delivery(
      () => incoming.close(),
      undefined,
      async (ending) => ending && outer && noteEffect(outer),
    ).limit(limits, false);
    if (incoming.reported && incoming.hasFailed) {
      this.#failed.keep(incoming.reported, incoming);
      throw incoming.reported;
    }
    const shown = incoming.shown();
    if (isFollowed) this.#followed.set(shown, [incoming, limits]);
    if (incoming.onlyError !== undefined) this.#onlyErrors.set(shown, incoming.onlyError);
    return shown;
  }

  wasRedirected(attempt: LazyAttempt): boolean {
    return this.#redirected.has(attempt);
  }

  isStream(response: Response): boolean {
    return this.#followed.has(response);
  }

  deliver(response: Response, delivery: Delivery): void {
    const [incoming, limits] = this.#followed.get(response) as [Incoming, ReadLimits];
    incoming.delivery = delivery.limit(limits, holdsPlace(this.#options));
  }

  discard(response: Response): void {
    const [incoming] = this.#followed.get(response) ?? [];
    if (incoming) incoming.close();
    else close(response.body);
  }

  isFailure(response: Response): boolean {
    return core().wasm.status_fails(response.status) || this.#onlyErrors.has(response);
  }

  headers(response: Response): object {
    return response.headers;
  }

  async examine(response: Response): Promise<Examination> {
    const [{ status, headers }, onlyError] = [response, this.#onlyErrors.get(response)];
    if (onlyError) return { found: reportedFailure(onlyError), status, chain: [response] };
    const body = core().wasm.wants_body(status) ? await this.#peek(response) : undefined;
    return { found: examineReply(status, headers, body) ?? unanswered(), status, chain: [response] };
  }

  async lend<T>(response: Response, look: (copy: Response) => T | PromiseLike<T>): Promise<T> {
    const copy = cloneOf(response);
    try {
      return await look(copy);
    } finally {
      close(copy.body);
    }
  }

  /** A short body is read to its end, which frees the connection and keeps it readable if this response is the last. */
  async release(response: Response): Promise<void> {
    if ((await this.#peek(response)) === undefined) close(response.body);
  }

  #peek(response: Response): Promise<Uint8Array | undefined> {
    const body =
      this.#bodies.get(response) ??
      peek(response, constants().bodyLimit, constants().bodyTimeout).catch(() => undefined);
    this.#bodies.set(response, body);
    return body;
  }
}
