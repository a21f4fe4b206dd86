// What every framework's receiver does: admit a request or answer for it, and record the handler's reply.

import { close } from "../base/peek.js";
import { badOption, checked } from "../errors.js";
import { registry } from "../registry.js";
import { ActiveClaim, type Terms, takeKey } from "./claim.js";
import { core } from "./core.js";
import type { Backend, Result } from "./driver.js";
import { KeyInProgress, KeyMismatch, LeaseLost, OutcomeUnknown, StoreUnavailable } from "./errors.js";
import { redirectIn, storedResponse } from "./results.js";
import { backendOf, type Store } from "./store.js";

export interface ReceiverOptions<Incoming> extends Terms {
  store: Store;
  /** Whose request it is, such as the user's id. One scope never sees another's replies. Giving none refuses it. */
  scope: (request: Incoming) => string | null | undefined | PromiseLike<string | null | undefined>;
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

function replay({ head, result }: Result): Response {
  if (result === undefined) return refuse("idempotency_result_not_stored");
  // A key that was resolved with a plain result has no head.
  const { status, headers } = head
    ? JSON.parse(head)
    : { status: 200, headers: { "content-type": "application/json" } };
  // Some statuses may have no body at all, not even an empty one.
  const response = new Response(result.length > 0 ? new Uint8Array(result) : null, { status, headers });
  response.headers.set("idempotent-replayed", "true");
  return response;
}

/** @internal */
export class Receiver<Incoming> {
  readonly #backend: Backend<unknown>;
  readonly #terms: Terms;
  readonly #scopeOf: ReceiverOptions<Incoming>["scope"];

  constructor(options: ReceiverOptions<Incoming>) {
    const { store, scope, ...terms } = options ?? {};
    this.#backend = backendOf(store);
    checked(() => core().wasm.check_terms(terms, "store scope"));
    this.#terms = terms;
    if (typeof scope !== "function") {
      throw badOption("scope", "must be a function that says whose request it is, such as the user's id", scope);
    }
    this.#scopeOf = scope;
  }

  /** The right to run the handler, or the answer to send instead, or nothing if the request passes untouched. */
  async admit(request: Incoming & object, arrival: Arrival): Promise<ActiveClaim<unknown> | Response | undefined> {
    const { wasm, maxRequest } = core();
    if (wasm.is_safe(arrival.method)) return undefined;
    if (arrival.key === undefined) return refuse("idempotency_key_missing");
    const key = wasm.parse_key(arrival.key);
    if (key === undefined) return refuse("idempotency_key_invalid");
    const content = await arrival.read(maxRequest);
    if (content === undefined || content[0].length > maxRequest) return refuse("request_too_large");
    const scope = await this.#scopeOf(request);
    if (scope == null) {
      console.error(
        "ritenta event=scope-missing: scope must give every request an owner, such as a guest's session id",
      );
      return refuse("idempotency_scope_missing");
    }

    try {
      const [{ method, target }, [body, contentType]] = [arrival, content];
      const taken = await takeKey(this.#backend, { scope, key, body, method, target, contentType }, this.#terms);
      if (!(taken instanceof ActiveClaim)) return replay(taken);
      taken.keep();
      registry.claims.set(request, taken.claim);
      return taken;
    } catch (error) {
      return refusalFor(error);
    }
  }
}

/** @internal Records a result. It gives an answer only if that must replace the handler's. */
export const record = (active: ActiveClaim<unknown>, result: Result): Promise<Response | undefined> =>
  active.finish(result).then(() => undefined, refusalFor);

/** @internal Records the handler's reply, and gives the one to send. */
export async function settle(active: ActiveClaim<unknown>, response: Response): Promise<Response> {
  // A handler that returns no reply has done its work all the same.
  const refusal = await record(active, await storedResponse(response).catch(() => ({})));
  if (refusal) close(response?.body);
  return refusal ?? response;
}

/** @internal Settles the key of a handler that threw. It gives an answer only if the store was at fault. */
export async function settleError(active: ActiveClaim<unknown>, error: unknown): Promise<Response | undefined> {
  const redirect = redirectIn(error);
  if (redirect) return record(active, redirect);
  // What the handler itself throws is the framework's to answer, even the error of a `once` inside it.
  const passedOn = await active.fail(error);
  return passedOn === error ? undefined : refusalFor(passedOn);
}
