// The receiver around a handler of Express, or of any framework that writes to a response of node:http.
import { badOption } from "../errors.js";
import { joined } from "../http/peek.js";
import { core } from "./core.js";
import { Holder } from "./holder.js";
import { bytesOf, type NodeRequest, nodeArrival, pairsOf } from "./node-request.js";
import { Receiver, type ReceiverOptions, refusalFor, settleError, storedFrom } from "./receiver.js";

/** The part of a `ServerResponse` that is used here. */
interface NodeResponse {
  statusCode: number;
  getHeaders(): object;
  setHeader(name: string, value: string | string[]): unknown;
  removeHeader(name: string): void;
  end(body?: Uint8Array): unknown;
  destroy(error?: Error): unknown;
  once(event: "close", listener: () => void): unknown;
}

type Next = (error?: unknown) => void;
type Method = (...given: unknown[]) => unknown;
const WRITERS = ["writeHead", "flushHeaders", "write", "end"] as const;

function setHead(response: NodeResponse, status: number, headers: object): void {
  response.statusCode = status;
  for (const name of Object.keys(response.getHeaders())) response.removeHeader(name);
  for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
}

/** `earlier` has the headers that other middleware set before the handler, such as those of CORS. */
async function send(response: NodeResponse, answer: Response, earlier: object, end = response.end): Promise<void> {
  const body = new Uint8Array(await answer.arrayBuffer());
  setHead(response, answer.status, { ...earlier, ...Object.fromEntries(answer.headers) });
  end.call(response, body);
}

/** Holds back what a handler writes, until its record is committed. */
class HeldReply {
  readonly #request: NodeRequest;
  readonly #response: NodeResponse;
  readonly #holder: Holder<unknown>;
  readonly #earlier: object;
  readonly #originals: Record<string, Method> = {};
  readonly #calls: [name: "write" | "end", given: unknown[]][] = [];
  readonly #chunks: Uint8Array[] = [];
  #size = 0;
  #settled: Promise<void> | undefined;

  constructor(request: NodeRequest, response: NodeResponse, holder: Holder<unknown>) {
    this.#request = request;
    this.#response = response;
    this.#holder = holder;
    this.#earlier = response.getHeaders();
    for (const name of WRITERS) this.#originals[name] = Reflect.get(response, name);
    Object.assign(response, {
      writeHead: (status: number, ...rest: unknown[]) => this.#head(status, rest.at(-1)),
      flushHeaders: () => {},
      write: (...given: unknown[]) => this.#take("write", given),
      end: (...given: unknown[]) => this.#take("end", given) && response,
    });
    // A stream that was piped to the response breaks without an `end`.
    response.once("close", () => this.#calls.length > 0 && this.#settle(false));
  }

  /** Settles the key after an error, and says whether that error is still the framework's to answer. */
  async fail(error: unknown): Promise<boolean> {
    // The handler has begun its reply, and a body that breaks does not undo its work.
    if (this.#calls.length > 0) this.#settle(false);
    this.#noteTimeout();
    let answer: Response | undefined;
    this.#settled ??= settleError(this.#holder, error).then((refusal) => {
      answer = refusal;
      Object.assign(this.#response, this.#originals);
    });
    await this.#settled;
    if (answer) await send(this.#response, answer, this.#earlier);
    return answer === undefined;
  }

  /** connect-timeout marks the request, and has the application answer it while the handler goes on. */
  #noteTimeout(): void {
    if (Reflect.get(this.#request, "timedout") === true) this.#holder.interrupt();
  }

  #head(status: number, headers: unknown): NodeResponse {
    const list = Array.isArray(headers) ? headers.flat() : undefined;
    const pairs = list?.flatMap((name, at) => (at % 2 ? [] : [[name, list[at + 1]]]));
    this.#response.statusCode = status;
    for (const [name, value] of pairs ?? Object.entries(typeof headers === "object" ? (headers ?? {}) : {})) {
      this.#response.setHeader(name, value);
    }
    return this.#response;
  }

  #take(name: "write" | "end", given: unknown[]): true {
    const [data, encoding] = given;
    if (typeof data === "string" || data instanceof Uint8Array) {
      const isEncoded = typeof data === "string" && typeof encoding === "string";
      const bytes: Uint8Array = isEncoded ? Reflect.get(globalThis, "Buffer").from(data, encoding) : bytesOf(data);
      this.#chunks.push(bytes);
      this.#size += bytes.length;
    }
    // A writer that waits for each piece to be sent would otherwise never reach its end.
    if (name === "write" && typeof given.at(-1) === "function") queueMicrotask(given.pop() as () => void);
    this.#calls.push([name, given]);
    if (name === "end" || this.#size > core().maxResult) this.#settle(name === "end");
    return true;
  }

  #settle(isWhole: boolean): void {
    if (this.#settled) return;
    const response = this.#response;
    const [status, headers] = [response.statusCode, response.getHeaders()];
    if (status >= 400) this.#noteTimeout();
    const stored = storedFrom(status, pairsOf(headers), isWhole ? joined(this.#chunks) : undefined);
    const passOn = (): void => {
      Object.assign(response, this.#originals);
      setHead(response, status, headers);
      const end = this.#calls.findIndex(([name]) => name === "end");
      for (const [name, given] of this.#calls.slice(0, end + 1 || undefined))
        this.#originals[name]?.apply(response, given);
    };
    const refuse = (error: unknown): Promise<void> => {
      // `write` and `end` stay held, so that the rest of the handler's reply goes nowhere.
      Object.assign(response, { writeHead: this.#originals.writeHead });
      return send(response, refusalFor(error), this.#earlier, this.#originals.end);
    };
    this.#settled = this.#holder
      .finish(stored, status)
      .then(passOn, refuse)
      .catch((error) => void response.destroy(error));
  }
}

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
    if (!(admitted instanceof Holder)) return send(response, admitted, response.getHeaders());
    const held = new HeldReply(request, response, admitted);
    const fail = (error: unknown) => held.fail(error).then((passesOn) => passesOn && next(error), next);
    const onward: Next = (error) => (!error || error === "route" || error === "router" ? next(error) : fail(error));
    try {
      return await handler(request, response, onward);
    } catch (error) {
      return fail(error);
    }
  }

  return (request, response, next) => void serve(request, response, next).catch(next);
}
