// Holding back what a handler writes to a response of node:http.
import { joined } from "../base/peek.js";
import type { ActiveClaim } from "./claim.js";
import { core } from "./core.js";
import { bytesOf, type NodeRequest, pairsOf } from "./node-request.js";
import { refusalFor, settleError } from "./receiver.js";
import { replyOf } from "./results.js";

/** The part of a `ServerResponse` that is used here. */
export interface NodeResponse {
  statusCode: number;
  getHeaders(): object;
  setHeader(name: string, value: string | string[]): unknown;
  removeHeader(name: string): void;
  writeHead(status: number): unknown;
  end(body?: Uint8Array): unknown;
  destroy(error?: Error): unknown;
  once(event: "close", listener: () => void): unknown;
}

type Method = (...given: unknown[]) => unknown;
const WRITERS = ["writeHead", "flushHeaders", "write", "end"] as const;

function setHead(response: NodeResponse, status: number, headers: object): void {
  response.statusCode = status;
  for (const name of Object.keys(response.getHeaders())) response.removeHeader(name);
  for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
}

/** @internal `earlier` has the headers that other middleware set before the handler, such as those of CORS. */
export async function send(
  response: NodeResponse,
  answer: Response,
  earlier: object,
  end = response.end,
): Promise<void> {
  const body = new Uint8Array(await answer.arrayBuffer());
  setHead(response, answer.status, { ...earlier, ...Object.fromEntries(answer.headers) });
  end.call(response, body);
}

/** @internal Holds back what a handler writes, until its record is committed. */
export class HeldReply {
  readonly #request: NodeRequest;
  readonly #response: NodeResponse;
  readonly #active: ActiveClaim<unknown>;
  readonly #earlier: object;
  readonly #originals: Record<string, Method> = {};
  readonly #calls: [name: "write" | "end", given: unknown[]][] = [];
  readonly #chunks: Uint8Array[] = [];
  readonly #passing = new Set<string>();
  #size = 0;
  #hasHead = false;
  #settled: Promise<void> | undefined;

  constructor(request: NodeRequest, response: NodeResponse, active: ActiveClaim<unknown>) {
    this.#request = request;
    this.#response = response;
    this.#active = active;
    this.#earlier = response.getHeaders();
    const held: Record<(typeof WRITERS)[number], Method> = {
      writeHead: (status, ...rest) => this.#head(status as number, rest.at(-1)),
      flushHeaders: () => {},
      write: (...given) => this.#take("write", given),
      end: (...given) => this.#take("end", given) && response,
    };
    // These stay in place for good. Putting the originals back would drop the hooks that are added on top of them.
    for (const name of WRITERS) {
      const original: Method = Reflect.get(response, name);
      this.#originals[name] = original;
      const method: Method = (...given) =>
        this.#passing.has(name) ? original.apply(response, given) : held[name](...given);
      Reflect.set(response, name, method);
    }
    // A stream that was piped to the response breaks without an `end`.
    response.once("close", () => this.#calls.length > 0 && this.#settle(false));
  }

  /** Settles the key after an error, and says whether that error is still the framework's to answer. */
  async fail(error: unknown): Promise<boolean> {
    // The handler has begun its reply, and a body that breaks does not undo its work.
    if (this.#calls.length > 0) this.#settle(false);
    this.#noteTimeout();
    let answer: Response | undefined;
    this.#settled ??= settleError(this.#active, error).then((refusal) => {
      answer = refusal;
      this.#letThrough();
    });
    await this.#settled;
    if (answer) await send(this.#response, answer, this.#earlier);
    return answer === undefined;
  }

  /** Leaves the reply to a framework that records it by itself, unless the handler has begun to write one here. */
  handOver(): boolean {
    if (this.#calls.length > 0) return false;
    this.#letThrough();
    return true;
  }

  #letThrough(): void {
    for (const name of WRITERS) this.#passing.add(name);
  }

  /** connect-timeout marks the request, and has the application answer it while the handler goes on. */
  #noteTimeout(): void {
    if (Reflect.get(this.#request, "timedout") === true) this.#active.interrupt();
  }

  #head(status: number, headers: unknown): NodeResponse {
    const list = Array.isArray(headers) ? headers.flat() : undefined;
    const pairs = list?.flatMap((name, at) => (at % 2 ? [] : [[name, list[at + 1]]]));
    this.#hasHead = true;
    this.#response.statusCode = status;
    for (const [name, value] of pairs ?? Object.entries(typeof headers === "object" ? (headers ?? {}) : {})) {
      this.#response.setHeader(name, value);
    }
    return this.#response;
  }

  #take(name: "write" | "end", given: unknown[]): true {
    const [data, encoding] = given;
    // Node does this too, and the hooks that wrap it, such as a session's, must have run before the reply is stored.
    if (!this.#hasHead) this.#response.writeHead(this.#response.statusCode);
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
    const stored = replyOf(status, pairsOf(headers), isWhole ? joined(this.#chunks) : undefined);
    const passOn = (): void => {
      this.#letThrough();
      setHead(response, status, headers);
      const end = this.#calls.findIndex(([name]) => name === "end");
      for (const [name, given] of this.#calls.slice(0, end + 1 || undefined))
        this.#originals[name]?.apply(response, given);
    };
    const refuse = (error: unknown): Promise<void> => {
      // `write` and `end` stay held, so that the rest of the handler's reply goes nowhere.
      this.#passing.add("writeHead");
      return send(response, refusalFor(error), this.#earlier, this.#originals.end);
    };
    this.#settled = this.#active
      .finish(stored)
      .then(passOn, refuse)
      .catch((error) => void response.destroy(error));
  }
}
