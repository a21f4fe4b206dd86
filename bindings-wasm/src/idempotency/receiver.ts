// What every framework's receiver does: admit a request or answer for it, and record the handler's reply.
import { badOption } from "../errors.js";
import { close, joined, peek } from "../http/peek.js";
import { registry } from "../registry.js";
import { type Rules, readTerms, type Terms, takeKey } from "./claim.js";
import { core } from "./core.js";
import { KeyInProgress, KeyMismatch, LeaseLost, OutcomeUnknown, StoreUnavailable } from "./errors.js";
import { Holder } from "./holder.js";
import { addressOf, type Backend, backendOf, type Store } from "./store.js";
import type { Stored } from "./table.js";

export interface ReceiverOptions<Incoming> extends Terms {
  store: Store;
  /** Whose request it is, such as the signed-in user's id. One scope never sees another's replies. */
  scope: (request: Incoming) => string | PromiseLike<string>;
}

/** @internal A request of any framework. */
export interface Arrival {
  readonly method: string;
  /** The path and the query. */
  readonly target: string;
  readonly key: string | undefined;
  /** Gives the body and its type, or nothing if it is past the limit. */
  read(limit: number): Promise<[body: Uint8Array, type: string] | undefined>;
}

/** An answer of the receiver's own. The core has the status and the title of each code. */
function refuse(code: string, retryAfter?: number): Response {
  const { wasm } = core();
  const [status, title] = wasm.answer(code);
  const headers = new Headers({ "content-type": "application/problem+json" });
  if (retryAfter !== undefined) headers.set("retry-after", `${wasm.retry_after_seconds(retryAfter)}`);
  return new Response(JSON.stringify({ title, status, code }), { status, headers });
}

/** @internal Rethrows an error that is not the receiver's. */
export function refusalFor(error: unknown): Response {
  if (error instanceof KeyInProgress) return refuse("idempotency_key_in_use", error.retryAfter);
  if (error instanceof KeyMismatch) return refuse("idempotency_key_mismatch");
  if (error instanceof OutcomeUnknown) return refuse("idempotency_outcome_unknown");
  if (!(error instanceof StoreUnavailable || error instanceof LeaseLost)) throw error;
  // The client is told nothing of the cause, so the operator must be.
  console.error("ritenta:", error);
  const code = error instanceof LeaseLost ? "idempotency_not_recorded" : "idempotency_store_unavailable";
  return refuse(code, core().storeRetryAfter);
}

function replay({ head, result }: Stored): Response {
  if (head === null || result === null) return refuse("idempotency_result_not_stored");
  const { status, headers } = JSON.parse(head);
  // Some statuses may have no body at all, not even an empty one.
  const response = new Response(result.length > 0 ? new Uint8Array(result) : null, { status, headers });
  response.headers.set("idempotent-replayed", "true");
  return response;
}

function* spellings({ method, target }: Arrival, body: Uint8Array, type: string): Iterable<Uint8Array<ArrayBuffer>> {
  const { wasm } = core();
  const form = type.toLowerCase().includes("boundary") ? wasm.form_without_boundary(type, body) : undefined;
  for (const each of form ? [form, body] : [body]) {
    for (const line of wasm.request_lines(method, target)) yield joined([line, each]);
  }
}

/** @internal */
export class Receiver<Incoming> {
  readonly #backend: Backend<unknown>;
  readonly #rules: Rules;
  readonly #scopeOf: ReceiverOptions<Incoming>["scope"];

  constructor(options: ReceiverOptions<Incoming>) {
    const { store, scope, ...terms } = options ?? {};
    this.#backend = backendOf(store);
    this.#rules = readTerms(terms, "store scope");
    if (typeof scope !== "function") {
      throw badOption("scope", "must be a function that says whose request it is, such as the user's id", scope);
    }
    this.#scopeOf = scope;
  }

  /** The right to run the handler, or the answer to send instead, or nothing if the request passes untouched. */
  async admit(request: Incoming & object, arrival: Arrival): Promise<Holder<unknown> | Response | undefined> {
    const { wasm, maxRequest } = core();
    if (wasm.is_safe(arrival.method)) return undefined;
    if (arrival.key === undefined) return refuse("idempotency_key_missing");
    const key = wasm.parse_key(arrival.key);
    if (key === undefined) return refuse("idempotency_key_invalid");
    const content = await arrival.read(maxRequest);
    if (content === undefined || content[0].length > maxRequest) return refuse("request_too_large");
    const address = addressOf(await this.#scopeOf(request), key);

    try {
      const taken = await takeKey(this.#backend.table, address, () => spellings(arrival, ...content), this.#rules);
      if (!("claim" in taken)) return replay(taken);
      const holder = new Holder(this.#backend, taken);
      registry.claims.set(request, holder.claim);
      return holder;
    } catch (error) {
      return refusalFor(error);
    }
  }
}

/** @internal `body` is absent if it was too long, or broke. */
export function storedFrom(status: number, all: Iterable<[string, string]>, body: Uint8Array | undefined): Stored {
  const { wasm, maxResult } = core();
  const headers = [...all].filter(([name]) => wasm.is_replayed_header(name));
  return { head: JSON.stringify({ status, headers }), result: body && body.length <= maxResult ? body : null };
}

/** @internal Records the handler's reply, and gives the one to send. */
export async function settle(holder: Holder<unknown>, response: Response): Promise<Response> {
  const { wasm, maxResult } = core();
  let stored: Stored = { head: null, result: null };
  try {
    if (!wasm.releases_key(response.status)) {
      stored = storedFrom(response.status, response.headers, await peek(response, maxResult));
    }
  } catch {
    // A body that breaks does not undo the work.
  }
  try {
    await holder.finish(stored, response?.status);
    return response;
  } catch (error) {
    close(response?.body);
    return refusalFor(error);
  }
}

/** @internal Settles the key of a handler that threw. It gives an answer only if the store was at fault. */
export async function settleError(holder: Holder<unknown>, error: unknown): Promise<Response | undefined> {
  // What the handler itself throws is the framework's to answer, even the error of a `once` inside it.
  const passedOn = await holder.fail(error);
  return passedOn === error ? undefined : refusalFor(passedOn);
}
