// Pulls fields out of whatever was thrown, with no import of the library that threw it. What they mean is in
// core/src/host/javascript.rs. A thrown value may be anything, so no getter or proxy can make these throw.

import { isOwn } from "../errors.js";
import { isObject, reportOf } from "../telemetry/report.js";
import { core } from "../wasm/instance.js";

/** More than any server sends, and few enough for a whole chain to cross into wasm. */
const MAX_HEADERS = 256;
const MAX_ADDRESSES = 32;

// biome-ignore lint/suspicious/noExplicitAny: the shapes are other libraries', and each field is checked as it is read.
type Anything = any;

function tryTo<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

const number = (value: unknown): number | undefined => (typeof value === "number" ? value : undefined);

const text = (value: unknown): string | undefined =>
  typeof value === "string" ? value.slice(0, core().bodyLimit + 1) : undefined;

const httpStatus = (value: unknown): value is number => typeof value === "number" && value >= 100 && value < 1000;

/** The error and its causes, outermost first. Older libraries have other names for `cause`. */
export function causesOf(error: unknown, limit: number): object[] {
  const chain: object[] = [];
  let next: Anything = error;
  while (isObject(next as unknown) && chain.length < limit && !chain.includes(next)) {
    chain.push(next);
    next = tryTo(() => next.cause ?? next.original ?? next.driverError ?? next.lastError);
  }
  return chain;
}

/** The response that an error carries, as those of axios and ky do. */
export const responseOf = (error: Anything): unknown => tryTo(() => error.response);

export function headerPairs(headers: Anything): [string, string][] {
  const pairs = tryTo(() => {
    const entries: [unknown, unknown][] = Symbol.iterator in headers ? [...headers] : Object.entries(headers);
    return entries.flatMap(([name, value]) => [value].flat().map((each) => [`${name}`, `${each}`]));
  });
  return (pairs?.slice(0, MAX_HEADERS) ?? []) as [string, string][];
}

function bodyOf(error: Anything): string | undefined {
  // In turn: OpenAI and Anthropic, the AI SDK, axios, got, and ky.
  const body = error.error ?? error.responseBody ?? error.response?.data ?? error.response?.body ?? error.data;
  if (typeof body !== "object" || body === null) return text(body);
  if (ArrayBuffer.isView(body)) return text(new TextDecoder().decode(body as BufferSource));
  // A stream or another live object is no parsed body.
  const isData = Array.isArray(body) || Object.getPrototypeOf(Object.getPrototypeOf(body) ?? body) === null;
  return isData ? text(JSON.stringify(body)) : undefined;
}

export interface Description {
  status?: number | undefined;
  redirected?: boolean;
  [field: string]: unknown;
}

export function describe(error: Anything): Description {
  const description = tryTo(() => {
    const { response, request, code, errors } = error;
    const statuses = [error.status, error.statusCode, response?.status, response?.statusCode];
    const status = [...statuses, error.$metadata?.httpStatusCode].find(httpStatus);
    const calls = Array.isArray(errors) ? errors.slice(0, MAX_ADDRESSES) : [error];
    const headers = error.responseHeaders ?? response?.headers ?? error.headers;
    return {
      name: text(error.name),
      class: text(error.constructor?.name),
      own: isOwn(error) ? text(error.name) : undefined,
      message: text(error.message),
      code: text(code) ?? text(error.errorCode),
      errno: number(error.errno),
      sqlState: text(error.sqlState),
      errcode: number(error.errcode),
      grpc: error.metadata !== undefined && typeof error.details === "string" ? number(code) : undefined,
      digest: text(error.digest),
      syscalls: calls.map((call) => text(call?.syscall)),
      retryAfter: number(error.retryAfter) ?? reportOf(error)?.retryAfter,
      status,
      headers: headers && headerPairs(headers),
      body: tryTo(() => bodyOf(error)),
      // axios follows redirects through follow-redirects, which leaves this mark on its request.
      redirected: ((response ?? error).redirected ?? (request?._redirectable ?? request)?._isRedirect) === true,
    };
  });
  return description ?? {};
}

/** The name of an error's type, safe to log: `name` is writable, and could hold anything. */
export function typeNameOf(error: Anything): string {
  if (!isObject(error as unknown)) return error === null ? "null" : typeof error;
  const name = tryTo(() => (error.name === "Error" ? error.constructor.name : error.name));
  return typeof name === "string" && /^[\w$.]{1,64}$/.test(name) ? name : "Error";
}
