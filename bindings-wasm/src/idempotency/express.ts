// The receiver around a handler of Express, or of any framework that writes to a response of node:http.
import { badOption } from "../errors.js";
import { ActiveClaim } from "./claim.js";
import { ClientLeft, type NodeRequest, nodeArrival } from "./node-request.js";
import { HeldReply, type NodeResponse, send } from "./node-response.js";
import { Receiver, type ReceiverOptions } from "./receiver.js";

type Next = (error?: unknown) => void;

/**
 * `idempotent`, around a handler or a whole router of Express. It may stand before or after a body parser. An error
 * that is thrown or given to `next` counts as the handler's own.
 */
export function idempotentExpress<Incoming extends NodeRequest, Outgoing extends NodeResponse>(
  handler: (request: Incoming, response: Outgoing, next: Next) => unknown,
  options: ReceiverOptions<Incoming>,
): (request: Incoming, response: Outgoing, next: Next) => void {
  if (typeof handler !== "function") throw badOption("handler", "must be a function", handler);
  const receiver = new Receiver(options);

  async function serve(request: Incoming, response: Outgoing, next: Next): Promise<unknown> {
    const admitted = await receiver.admit(request, nodeArrival(request, request));
    if (admitted === undefined) return handler(request, response, next);
    if (!(admitted instanceof ActiveClaim)) return send(response, admitted, response.getHeaders());
    const held = new HeldReply(request, response, admitted);
    const fail = (error: unknown) => held.fail(error).then((passesOn) => passesOn && next(error), next);
    const onward: Next = (error) => (!error || error === "route" || error === "router" ? next(error) : fail(error));
    try {
      return await handler(request, response, onward);
    } catch (error) {
      return fail(error);
    }
  }

  return (request, response, next) => {
    // Nobody is left to answer, and nothing has been done, so an abandoned upload is no error of the application.
    serve(request, response, next).catch((error) => (error instanceof ClientLeft ? response.destroy() : next(error)));
  };
}
