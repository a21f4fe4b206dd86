// Reading a request of node:http, before or after a framework's body parser.
import { joined } from "../base/peek.js";
import type { Arrival } from "./receiver.js";

/** The part of an `IncomingMessage` that is used here. */
export interface NodeRequest {
  readonly method?: string | undefined;
  readonly url?: string | undefined;
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  readonly complete: boolean;
  readonly aborted?: boolean;
  readonly readableEnded: boolean;
  read(): unknown;
  unshift(chunk: Uint8Array): void;
  on(event: "readable" | "close", listener: () => void): unknown;
  off(event: "readable" | "close", listener: () => void): unknown;
}

/** What body parsers leave on a request. */
interface Parsed {
  readonly originalUrl?: string;
  readonly body?: unknown;
  readonly rawBody?: unknown;
  readonly file?: Upload;
  readonly files?: Upload[] | Record<string, Upload[]>;
}
type Upload = { originalname?: string; size?: number; buffer?: Uint8Array };

/** @internal */
export const bytesOf = (data: Uint8Array | string): Uint8Array =>
  typeof data === "string" ? new TextEncoder().encode(data) : data;

/** @internal Headers as node:http keeps them, with one pair for each value. */
export const pairsOf = (headers: object): [string, string][] =>
  Object.entries(headers).flatMap(([name, values]) =>
    [values ?? []].flat().map((value): [string, string] => [name, `${value}`]),
  );

/** @internal */
export class ClientLeft extends Error {
  constructor() {
    super("the client left before it had sent the request");
  }
}

/** The stream that carries a request over HTTP/2. */
const streamOf = (request: NodeRequest): { endAfterHeaders?: boolean; readableEnded?: boolean } | undefined =>
  Reflect.get(request, "stream");

const isReceived = (request: NodeRequest): boolean => streamOf(request)?.readableEnded ?? request.complete;

/** Reads the body and puts it back, which works until the stream has told of its end. */
function peekBody(request: NodeRequest, limit: number): Promise<Uint8Array | undefined> {
  return new Promise((resolve, reject) => {
    const chunks: Uint8Array[] = [];
    let size = 0;
    const cutOff = (): void => reject(new ClientLeft());
    const take = (): void => {
      for (let chunk = request.read(); chunk !== null && size <= limit; chunk = request.read()) {
        chunks.push(bytesOf(chunk as Uint8Array | string));
        size += (chunk as Uint8Array).length;
      }
      // Over HTTP/2 `complete` is also true of a request that was cut off.
      if (request.aborted || (!isReceived(request) && size <= limit)) return;
      request.off("readable", take);
      request.off("close", cutOff);
      const body = joined(chunks);
      request.unshift(body);
      resolve(size <= limit ? body : undefined);
    };
    request.on("readable", take);
    request.on("close", cutOff);
    if (request.aborted) cutOff();
  });
}

/** The bytes are gone once a parser has run, so the request is known by what they were parsed to. */
function parsedBody({ rawBody, body = "", file, files }: Parsed): Uint8Array {
  const kept = rawBody ?? body;
  if (typeof kept === "string" || kept instanceof Uint8Array) return bytesOf(kept);
  const uploads: Upload[] = [file ?? [], Object.values(files ?? [])].flat(2);
  const contents = uploads.flatMap((each) => [`\n${each.originalname} ${each.size}\n`, each.buffer ?? ""]);
  const json = JSON.stringify(kept, (name, value) => {
    if (typeof value === "bigint") return `${value}`;
    // A part of @fastify/multipart refers to the whole form and to its own stream, so only its contents are taken.
    if (value?.fields !== kept || (value.type !== "file" && value.type !== "field")) return value;
    contents.push(`\n${name} ${value._buf?.length}\n`, value._buf ?? "");
    return { filename: value.filename, value: value.type === "field" ? value.value : undefined };
  });
  return joined([json, ...contents].map(bytesOf));
}

/** @internal `parsed` is the object on which the framework leaves the body. */
export function nodeArrival(request: NodeRequest, parsed: object): Arrival {
  const header = (name: string): string | undefined => request.headers[name]?.toString();
  const length = Number(header("content-length") ?? 0);
  return {
    method: request.method ?? "",
    target: (parsed as Parsed).originalUrl ?? request.url ?? "",
    key: header("idempotency-key"),
    async read(limit) {
      if (length > limit) return undefined;
      // HTTP/2 needs neither header for a body.
      const isEmpty = streamOf(request)?.endAfterHeaders ?? (length === 0 && header("transfer-encoding") === undefined);
      const body = request.readableEnded || isEmpty ? parsedBody(parsed) : await peekBody(request, limit);
      return body && [body, header("content-type") ?? ""];
    },
  };
}
