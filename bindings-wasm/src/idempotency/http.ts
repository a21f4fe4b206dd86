import { badOption } from "../errors.js";
import { close, joined, peek } from "../http/peek.js";
import { registry } from "../registry.js";
import { type Claim, checkScope, Holder, readTerms, type Terms, tableOf, takeKey } from "./claim.js";
import { core } from "./core.js";
import { KeyInProgress, KeyMismatch, LeaseLost, StoreUnavailable } from "./errors.js";
import type { Store, Stored } from "./store.js";

export interface IdempotentOptions<Incoming extends Request = Request> extends Terms {
  store: Store;
  /** Whose request it is, such as the signed-in user's id. One scope never sees another's replies. */
  scope: (request: Incoming) => string | PromiseLike<string>;
}

/** An answer of the receiver's own. The core has the status and the title of each code. */
function refuse(code: string, retryAfter?: number): Response {
  const { wasm } = core();
  const [status, title] = wasm.answer(code);
  const headers = new Headers({ "content-type": "application/problem+json" });
  if (retryAfter !== undefined) headers.set("retry-after", `${wasm.retry_after_seconds(retryAfter)}`);
  return new Response(JSON.stringify({ title, status, code }), { status, headers });
}

function refusalFor(error: unknown): Response {
  if (error instanceof KeyInProgress) return refuse("idempotency_key_in_use", error.retryAfter);
  if (error instanceof KeyMismatch) return refuse("idempotency_key_mismatch");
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

async function storedFrom(response: Response): Promise<Stored> {
  const { wasm, maxResult } = core();
  try {
    const headers = [...response.headers].filter(([name]) => wasm.is_replayed_header(name));
    const result = (await peek(response, maxResult)) ?? null;
    return { head: JSON.stringify({ status: response.status, headers }), result };
  } catch {
    // A body that breaks does not undo the work.
    return { head: null, result: null };
  }
}

/** What the fingerprint is taken of, or `undefined` if the body is past the limit. */
async function payloadOf(request: Request): Promise<Uint8Array<ArrayBuffer> | undefined> {
  const { maxRequest } = core();
  const body = Number(request.headers.get("content-length")) > maxRequest ? undefined : await peek(request, maxRequest);
  const { pathname, search } = new URL(request.url);
  return body && joined([new TextEncoder().encode(`${request.method.toUpperCase()} ${pathname}${search}\n`), body]);
}

/**
 * A handler that carries out each `Idempotency-Key` once, and replays the reply to a retry. GET and the other safe
 * methods pass untouched. A handler that throws, or answers 429 or 503, releases the key.
 */
export function idempotent<Incoming extends Request, Rest extends unknown[]>(
  handler: (request: Incoming, ...rest: Rest) => Response | PromiseLike<Response>,
  options: IdempotentOptions<Incoming>,
): (request: Incoming, ...rest: Rest) => Promise<Response> {
  if (typeof handler !== "function") throw badOption("handler", "must be a function", handler);
  const { store, scope: scopeOf, ...rest } = options ?? {};
  const [table, terms] = [tableOf(store), readTerms(rest, "store scope")];
  if (typeof scopeOf !== "function") {
    throw badOption("scope", "must be a function that says whose request it is, such as the user's id", scopeOf);
  }

  async function carryOut(holder: Holder<unknown>, request: Incoming, context: Rest): Promise<Response> {
    const response = await holder.work((claim) => {
      registry.claims.set(request, claim);
      return handler(request, ...context);
    });
    if (core().wasm.releases_key(response?.status)) {
      await holder.release();
      return response;
    }
    try {
      await holder.complete(await storedFrom(response));
    } catch (error) {
      close(response?.body);
      throw error;
    }
    return response;
  }

  return async (request, ...context) => {
    const { wasm } = core();
    if (wasm.is_safe(request.method)) return handler(request, ...context);
    const header = request.headers.get("idempotency-key");
    if (header === null) return refuse("idempotency_key_missing");
    const key = wasm.parse_key(header);
    if (key === undefined) return refuse("idempotency_key_invalid");
    const payload = await payloadOf(request);
    if (payload === undefined) return refuse("request_too_large");
    const scope = await scopeOf(request);
    checkScope(scope);

    const taken = await takeKey(table, [scope, key], payload, terms).catch(refusalFor);
    if (!(taken instanceof Holder)) return "result" in taken ? replay(taken) : taken;
    // What the handler itself throws is the framework's to answer, even the error of a `once` inside it.
    return carryOut(taken, request, context).catch((error) => {
      if (error instanceof LeaseLost) return refusalFor(error);
      throw error;
    });
  };
}

/** The claim of a request that `idempotent` is handling. Pass the store to give its connection a type. */
export function claimOf<Connection = unknown>(request: Request, store?: Store<Connection>): Claim<Connection> {
  if (store !== undefined) tableOf(store);
  const claim = registry.claims.get(request);
  if (claim === undefined) {
    throw new TypeError("this request has no claim: pass the one that idempotent gave the handler; a GET has none");
  }
  return claim as Claim<Connection>;
}
