// The attempts of one request: sending each, and reading what its response says about another.
import { LazyAttempt } from "../attempt.js";
import { examineReply, type Finding } from "../classify.js";
import { core } from "../core.js";
import type { Adapter } from "../loop.js";
import { cloneOf, close, peek } from "../peek.js";
import type { Outgoing } from "./outgoing.js";
import { canSeeRedirects, redirectOf } from "./redirect.js";

/** The core's answers by status. Asking costs microseconds when a request has just pushed wasm out of the cache. */
const failing: boolean[] = [];

const MANUAL: RequestInit = { redirect: "manual" };

export class Exchange implements Adapter<Response> {
  readonly name = "fetch";
  redirected = false;
  readonly #fetch: typeof fetch;
  readonly #request: Outgoing;
  #idempotent: boolean | undefined;
  #prepared: Promise<void> | undefined;
  /** The last response's body, if it has been looked for. */
  #body: Promise<Uint8Array | undefined> | undefined;

  constructor(send: typeof fetch, request: Outgoing, idempotent: boolean | undefined) {
    this.#fetch = send;
    this.#request = request;
    this.#idempotent = idempotent;
  }

  get service(): string {
    const { url } = this.#request;
    return URL.canParse(url) ? new URL(url).host : "";
  }

  get idempotent(): boolean {
    this.#idempotent ??= this.#request.isIdempotent;
    return this.#idempotent;
  }

  send(attempt: LazyAttempt): Promise<Response> {
    this.#body = undefined;
    this.redirected = false;
    if (attempt.attempt === 1) this.#prepared = this.#request.prepare(attempt);
    return this.#prepared ? this.#prepared.then(() => this.#send(attempt)) : this.#send(attempt);
  }

  #send(attempt: LazyAttempt): Promise<Response> {
    const [send, request] = [this.#fetch, this.#request];
    const isRetry = attempt.attempt > 1;
    // A signal costs fetch time, and opts out of Next.js's memoizing: a first attempt gets none that it does not need.
    const needsSignal = isRetry || (LazyAttempt.isAbortable(attempt) && attempt.signal !== request.signal);
    const changes = needsSignal ? { signal: attempt.signal } : undefined;
    if (this.idempotent || !request.followsRedirects) {
      return send(...request.arguments(changes, isRetry));
    }
    return canSeeRedirects(request) ? this.#sendWatching(attempt, changes?.signal) : this.#sendBlind(changes, isRetry);
  }

  #sendWatching(attempt: LazyAttempt, signal: AbortSignal | undefined): Promise<Response> {
    const send = this.#fetch;
    const [input, init] = this.#request.arguments(signal ? { ...MANUAL, signal } : MANUAL, attempt.attempt > 1);
    return Promise.resolve(send(input, init)).then((response) => this.#follow(response, attempt));
  }

  #follow(response: Response, attempt: LazyAttempt): Response | Promise<Response> {
    const send = this.#fetch;
    const redirect = redirectOf(this.#request, response);
    if (!redirect) return response;
    this.redirected = true;
    close(response.body);
    const [url, init] = redirect;
    const followed = Promise.resolve(send(url, { ...init, signal: attempt.signal }));
    return followed.then((last) => Object.defineProperty(last, "redirected", { value: true }));
  }

  /** A response says whether it was redirected. An error does not, so it may have been. */
  async #sendBlind(changes: RequestInit | undefined, isRetry: boolean): Promise<Response> {
    const send = this.#fetch;
    this.redirected = this.#request.isReplayable;
    const response = await send(...this.#request.arguments(changes, isRetry));
    this.redirected = false;
    return response;
  }

  isFailure({ status }: Response): boolean {
    failing[status] ??= core().wasm.status_fails(status);
    return failing[status];
  }

  async examine(response: Response): Promise<Finding> {
    const { status, headers, redirected } = response;
    const body = core().wasm.wants_body(status) ? await this.#peek(response) : undefined;
    return { found: examineReply(status, headers, body), status, redirected, chain: [response] };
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
    this.#body ??= peek(response, core().bodyLimit, core().bodyTimeout).catch(() => undefined);
    return this.#body;
  }
}
