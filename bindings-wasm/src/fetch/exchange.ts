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

export class Exchange implements Adapter<Response> {
  readonly name = "fetch";
  readonly idempotent: boolean;
  redirected = false;
  readonly #fetch: typeof fetch;
  readonly #request: Outgoing;
  readonly #redirects: "harmless" | "watched" | "unseen";
  #prepared: Promise<void> | undefined;
  /** The last response's body, if it has been looked for. */
  #body: Promise<Uint8Array | undefined> | undefined;

  constructor(send: typeof fetch, request: Outgoing, idempotent: boolean | undefined) {
    this.#fetch = send;
    this.#request = request;
    this.idempotent = idempotent ?? request.isIdempotent;
    if (this.idempotent || !request.followsRedirects) this.#redirects = "harmless";
    else this.#redirects = canSeeRedirects(request) ? "watched" : "unseen";
    if (this.#redirects === "watched") request.stopAtRedirects();
  }

  get service(): string {
    const { url } = this.#request;
    return URL.canParse(url) ? new URL(url).host : "";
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
    const [input, init] = request.arguments(needsSignal ? attempt.signal : undefined, isRetry);
    const sent = Promise.resolve(send(input, init));
    if (this.#redirects === "harmless") return sent;
    if (this.#redirects === "watched") return sent.then((response) => this.#follow(response, attempt));
    // A response says whether it was redirected. An error does not, so it may have been.
    return sent.catch((error) => {
      this.redirected = request.isReplayable;
      throw error;
    });
  }

  #follow(response: Response, attempt: LazyAttempt): Response | Promise<Response> {
    const send = this.#fetch;
    const redirect = redirectOf(this.#request, response);
    if (!redirect) return response;
    this.redirected = true;
    close(response.body);
    const [url, init] = redirect;
    const followed = Promise.resolve(send(url, { ...init, redirect: "follow", signal: attempt.signal }));
    return followed.then((last) => Object.defineProperty(last, "redirected", { value: true }));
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
