// The receiver as middleware of Hono.
import { ActiveClaim } from "./claim.js";
import { arrivalOf } from "./http.js";
import { type Arrival, Receiver, type ReceiverOptions, settle, settleError } from "./receiver.js";

/** The part of Hono's context that is used here. */
interface HonoContext {
  req: { raw: Request; arrayBuffer(): Promise<ArrayBuffer> };
  get res(): Response;
  set res(response: Response | undefined);
  error: Error | undefined;
}

/** Hono keeps a body that has been parsed. It may write a form out again, under a boundary of its own. */
async function parsedBody({ req }: HonoContext): ReturnType<Arrival["read"]> {
  const [body, type] = [new Uint8Array(await req.arrayBuffer()), req.raw.headers.get("content-type") ?? ""];
  const boundary = /^--(\S+)\r\n/.exec(new TextDecoder().decode(body.subarray(0, 80)))?.[1];
  return [body, boundary && /form/i.test(type) ? `multipart/form-data; boundary=${boundary}` : type];
}

/** `idempotent`, as middleware for Hono. It may stand before or after a validator. A handler calls `claimOf(c)`. */
export function idempotentHono<Context extends HonoContext>(
  options: ReceiverOptions<Context>,
): (context: Context, next: () => Promise<void>) => Promise<Response | undefined> {
  const receiver = new Receiver(options);

  return async (context, next) => {
    const arrival = arrivalOf(context.req.raw);
    const read = context.req.raw.bodyUsed ? () => parsedBody(context) : arrival.read;
    const admitted = await receiver.admit(context, { ...arrival, read });
    if (!(admitted instanceof ActiveClaim)) return admitted ?? next().then(() => undefined);
    try {
      await next();
    } catch (error) {
      return (await settleError(admitted, error)) ?? Promise.reject(error);
    }
    // Hono's timeout throws one of these, and leaves the handler running.
    if ([408, 504].includes(Object(context.error).status)) admitted.interrupt();
    // Hono has already turned an `Error` into a reply.
    const answer = await (context.error ? settleError(admitted, context.error) : settle(admitted, context.res));
    if (answer !== undefined && answer !== context.res) {
      // Clearing it first keeps the handler's headers off the receiver's own answer.
      context.res = undefined;
      context.res = answer;
    }
    return undefined;
  };
}
