// The receiver for handlers from a `Request` to a `Response`.

import { peek } from "../base/peek.js";
import { badOption } from "../errors.js";
import { registry } from "../registry.js";
import { ActiveClaim, type Claim } from "./claim.js";
import { type Arrival, Receiver, type ReceiverOptions, settle, settleError } from "./receiver.js";
import { backendOf, type Store } from "./store.js";

export interface IdempotentOptions<Incoming extends Request = Request> extends ReceiverOptions<Incoming> {}

/** @internal */
export function arrivalOf(request: Request): Arrival {
  const [{ method, headers }, { pathname, search }] = [request, new URL(request.url)];
  return {
    method,
    target: pathname + search,
    key: headers.get("idempotency-key") ?? undefined,
    async read(limit) {
      const body = Number(headers.get("content-length")) > limit ? undefined : await peek(request, limit);
      return body && [body, headers.get("content-type") ?? ""];
    },
  };
}

/**
 * A handler that carries out each `Idempotency-Key` once, and replays the reply to a retry. GET and the other safe
 * methods pass untouched. Every reply is recorded. If the handler throws, its outcome is unknown and a retry gets
 * 410, unless it called `claim.release()` or `atMostOnce` is false.
 */
export function idempotent<Incoming extends Request, Rest extends unknown[]>(
  handler: (request: Incoming, ...rest: Rest) => Response | PromiseLike<Response>,
  options: IdempotentOptions<Incoming>,
): (request: Incoming, ...rest: Rest) => Promise<Response> {
  if (typeof handler !== "function") throw badOption("handler", "must be a function", handler);
  const receiver = new Receiver(options);

  return async (request, ...context) => {
    const admitted = await receiver.admit(request, arrivalOf(request));
    if (!(admitted instanceof ActiveClaim)) return admitted ?? handler(request, ...context);
    let response: Response;
    try {
      response = await handler(request, ...context);
    } catch (error) {
      return (await settleError(admitted, error)) ?? Promise.reject(error);
    }
    return settle(admitted, response);
  };
}

/**
 * The claim of a request that a receiver is handling: the handler's first argument, in every framework. Pass the
 * store to give its connection a type.
 */
export function claimOf<Connection = unknown>(request: Request | object, store?: Store<Connection>): Claim<Connection> {
  if (store !== undefined) backendOf(store);
  const claim = registry.claims.get(request);
  if (claim === undefined) {
    throw new TypeError("this request has no claim: pass the one that idempotent gave the handler; a GET has none");
  }
  return claim as Claim<Connection>;
}
