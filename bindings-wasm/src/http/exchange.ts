// The attempts of one request: sending each, and reading what its response says about another.

import { keepWith } from "../call/abort.js";
import type { Adapter, HttpAdapter, Lifeline } from "../call/adapter.js";
import { LazyAttempt } from "../call/attempt.js";
import { type Examination, examineReply } from "../classify/classify.js";
import { core } from "../wasm/instance.js";
import { EventStream } from "./content.js";
import type { Outgoing } from "./outgoing.js";
import { cloneOf, close, peek, showAsFetched } from "./peek.js";
import { canSeeRedirects, isRedirect, redirectOf } from "./redirect.js";

export class Exchange implements Adapter<Response>, HttpAdapter<Response> {
  readonly name = "fetch";
  readonly http = this;
  readonly streams: boolean;
  readonly isIdempotentByMethod: boolean;
  readonly #fetch: typeof fetch;
  readonly #request: Outgoing;
  readonly #redirects: "harmless" | "watched" | "unseen";
  #prepared: Promise<void> | undefined;
  /** The attempts in which an earlier request may have been accepted. */
  readonly #redirected = new Set<LazyAttempt>();
  /** The bodies of failed responses that have been looked for. */
  readonly #bodies = new WeakMap<Response, Promise<Uint8Array | undefined>>();
  readonly #eventStreams = new WeakMap<Response, EventStream>();

  constructor(send: typeof fetch, request: Outgoing, idempotent: boolean | undefined, waitsForContent: boolean) {
    this.#fetch = send;
    this.#request = request;
    this.streams = waitsForContent;
    this.isIdempotentByMethod = request.isIdempotentByMethod;
    const isRepeatable = idempotent ?? (this.isIdempotentByMethod || request.hasKey);
    if (isRepeatable || !request.followsRedirects) this.#redirects = "harmless";
    else this.#redirects = canSeeRedirects(request) ? "watched" : "unseen";
    if (this.#redirects === "watched") request.stopAtRedirects();
  }

  get hasKey(): boolean {
    return this.#request.hasKey;
  }

  keepsKey(inScope: boolean): boolean {
    return inScope || !this.#request.addsKey;
  }

  /** The service, so that an outage of one costs the others no attempts. */
  identity(): string {
    const { url } = this.#request;
    return URL.canParse(url) ? new URL(url).host : "";
  }

  async send(attempt: LazyAttempt): Promise<Response> {
    const isRetry = this.#prepared !== undefined;
    const preparing = isRetry ? this.#prepared : this.#request.prepare();
    this.#prepared = preparing ?? Promise.resolve();
    if (preparing) await preparing;
    const response = await this.#exchange(attempt, isRetry);
    // A signal that follows two others must live for as long as the body that it can abort.
    if (response.body && LazyAttempt.isAbortable(attempt)) keepWith(response.body, attempt.signal);
    return this.streams && !this.isFailure(response) ? this.#content(response) : response;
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
    const [url, init] = redirectOf(request, response);
    return showAsFetched(await send(url, { ...init, redirect: "follow", signal: attempt.signal }), {
      redirected: true,
    });
  }

  /** Reads as much of the body as belongs to the attempt. */
  async #content(response: Response): Promise<Response> {
    const { wasm, wholeBodyLimit } = core();
    if (response.body && wasm.is_event_stream(response.headers.get("content-type") ?? "")) {
      const stream = new EventStream(response.body);
      const shown = await stream.begin(response);
      this.#eventStreams.set(shown, stream);
      return shown;
    }
    await peek(response, wholeBodyLimit);
    return response;
  }

  wasRedirected(attempt: LazyAttempt): boolean {
    return this.#redirected.has(attempt);
  }

  isStream(response: Response): boolean {
    return this.#eventStreams.has(response);
  }

  deliver(response: Response, lifeline: Lifeline): void {
    (this.#eventStreams.get(response) as EventStream).lifeline = lifeline;
  }

  discard(response: Response): void {
    const stream = this.#eventStreams.get(response);
    if (stream) stream.close();
    else close(response.body);
  }

  isFailure({ status }: Response): boolean {
    return core().wasm.status_fails(status);
  }

  headers(response: Response): object {
    return response.headers;
  }

  async examine(response: Response): Promise<Examination> {
    const { status, headers } = response;
    const body = core().wasm.wants_body(status) ? await this.#peek(response) : undefined;
    return { found: examineReply(status, headers, body) ?? core().wasm.unanswered(), status, chain: [response] };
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
      this.#bodies.get(response) ?? peek(response, core().bodyLimit, core().bodyTimeout).catch(() => undefined);
    this.#bodies.set(response, body);
    return body;
  }
}
