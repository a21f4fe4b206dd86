// The receiver as a plugin of Fastify.
import { ActiveClaim } from "./claim.js";
import { bytesOf, type NodeRequest, nodeArrival, pairsOf } from "./node-request.js";
import { HeldReply, type NodeResponse } from "./node-response.js";
import { Receiver, type ReceiverOptions, record, settle, settleError } from "./receiver.js";
import { replyOf } from "./results.js";

/** The part of Fastify's reply that is used here. */
interface Reply {
  readonly raw: NodeResponse;
  statusCode: number;
  getHeaders(): object;
  headers(values: object): unknown;
  removeHeader(name: string): unknown;
  send(payload: unknown): unknown;
}

interface Running {
  readonly active: ActiveClaim<unknown>;
  /** Records a reply that bypasses Fastify, as one does after `reply.hijack()`. */
  readonly raw: HeldReply;
  /** The headers that other hooks set before the handler, such as those of CORS. */
  readonly earlier: object;
  threw?: { error: unknown };
}

/** Puts the receiver's own answer on the reply, and gives its payload. */
async function answerWith(reply: Reply, answer: Response, earlier: object): Promise<Uint8Array | undefined> {
  for (const name of Object.keys(reply.getHeaders())) reply.removeHeader(name);
  reply.statusCode = answer.status;
  reply.headers({ ...earlier, ...Object.fromEntries(answer.headers) });
  return answer.body ? Reflect.get(globalThis, "Buffer").from(await answer.arrayBuffer()) : undefined;
}

/** Records the reply, and gives the payload to send. */
async function recordReply({ active, earlier, threw }: Running, reply: Reply, payload: unknown): Promise<unknown> {
  const [status, headers] = [reply.statusCode, pairsOf(reply.getHeaders())];
  let refusal: Response | undefined;
  if (threw) {
    refusal = await settleError(active, threw.error);
  } else if (payload == null || typeof payload === "string" || payload instanceof Uint8Array) {
    refusal = await record(active, replyOf(status, headers, bytesOf(payload ?? "")));
  } else {
    const response = payload instanceof Response ? payload : new Response(payload as BodyInit, { status, headers });
    const answer = await settle(active, response);
    if (answer === response) return response === payload ? payload : response.body;
    refusal = answer;
  }
  return refusal ? answerWith(reply, refusal, earlier) : payload;
}

/**
 * `idempotent`, as a plugin for Fastify: `app.register(idempotentFastify(options))`. It guards the routes of the
 * instance that registers it, after their bodies are parsed and validated.
 */
export function idempotentFastify<Incoming extends { raw: NodeRequest }>(
  options: ReceiverOptions<Incoming>,
): (app: object) => Promise<void> {
  const [receiver, running] = [new Receiver(options), new WeakMap<object, Running>()];

  const hooks = {
    async preHandler(request: Incoming, reply: Reply): Promise<unknown> {
      const [admitted, earlier] = [
        await receiver.admit(request, nodeArrival(request.raw, request)),
        reply.getHeaders(),
      ];
      if (admitted instanceof ActiveClaim) {
        running.set(request, { active: admitted, raw: new HeldReply(request.raw, reply.raw, admitted), earlier });
      } else if (admitted) return reply.send(await answerWith(reply, admitted, earlier));
      return undefined;
    },
    async onError(request: Incoming, _reply: Reply, error: unknown): Promise<void> {
      const run = running.get(request);
      if (run) run.threw = { error };
      if (Object(error).code === "FST_ERR_HANDLER_TIMEOUT") run?.active.interrupt();
    },
    async onSend(request: Incoming, reply: Reply, payload: unknown): Promise<unknown> {
      const run = running.get(request);
      running.delete(request);
      return run?.raw.handOver() ? recordReply(run, reply, payload) : payload;
    },
  };

  const plugin = async (app: object): Promise<void> => {
    for (const [name, hook] of Object.entries(hooks)) Reflect.get(app, "addHook").call(app, name, hook);
  };
  // Fastify would otherwise keep the hooks inside the plugin, where there are no routes.
  return Object.assign(plugin, { [Symbol.for("skip-override")]: true });
}
