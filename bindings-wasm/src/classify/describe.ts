// Pulls fields out of whatever was thrown, with no import of the library that threw it. What they mean is in
// core/src/classify/javascript.rs. A thrown value may be anything, so no getter or proxy can make these throw.

import { isOwn } from "../errors.js";
import { timedAborts } from "../platform.js";
import { isObject, reportOf } from "../telemetry/report.js";
import { constants } from "../wasm/instance.js";

/** More than any server sends, and few enough for a whole chain to cross into wasm. */
const MAX_HEADERS = 256;

// biome-ignore lint/suspicious/noExplicitAny: the shapes are other libraries', and each field is checked as it is read.
type Anything = any;

function tryTo<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** The core reads no negative number, and JSON has no infinite one. */
const number = (value: unknown): number | undefined =>
  typeof value === "number" && value >= 0 ? Math.min(value, Number.MAX_SAFE_INTEGER) : undefined;

/** A description as it crosses into wasm. The core's parser would refuse half of a surrogate pair. */
export const toJson = (description: object): string =>
  JSON.stringify(description).replace(/\\ud[89a-f][0-9a-f]{2}/g, "\\ufffd");

const text = (value: unknown): string | undefined =>
  typeof value === "string" ? value.slice(0, constants().bodyLimit + 1) : undefined;

const httpStatus = (value: unknown): value is number => typeof value === "number" && value >= 100 && value < 1000;

const isError = (value: Anything): boolean => typeof value?.stack === "string";

/** The errors of a group: an `AggregateError`, the attempts of an SDK, or a failure and that of its `using`. */
export const membersOf = (error: Anything): unknown[] =>
  tryTo(() => {
    if (error?.name === "SuppressedError") return [error.suppressed, error.error];
    return error?.name === "AggregateError" || error?.errors?.some(isError) ? [...error.errors] : [];
  }) ?? [];

/** After `cause` come the names that Sequelize, TypeORM, the AI SDK, Prisma, node-redis, Stripe and ws have for it. */
const causeOf = (error: Anything): unknown =>
  error.cause ??
  error.original ??
  error.driverError ??
  error.lastError ??
  error.meta?.driverAdapterError ??
  [error.originalError, error.detail, error.error].find(isError);

/** The error and its causes, outermost first. */
export function causesOf(error: unknown, limit: number): object[] {
  const chain: object[] = [];
  let next = error;
  while (isObject(next) && chain.length < limit && !chain.includes(next)) {
    chain.push(next);
    next = tryTo(() => causeOf(next));
  }
  return chain;
}

/** The response that an error carries, as those of axios and ky do. */
export const responseOf = (error: Anything): unknown => tryTo(() => error?.response);

/** Whether this is a `Response` of any realm whose body can still be read. */
export const isUnread = (value: Anything): value is Response =>
  tryTo(() => value?.bodyUsed === false && typeof value.clone === "function") === true;

export function headerPairs(headers: Anything): [string, string][] {
  const pairs = tryTo(() => {
    const entries: [unknown, unknown][] = Symbol.iterator in headers ? [...headers] : Object.entries(headers);
    return entries.flatMap(([name, value]) => [value].flat().map((each) => [`${name}`, `${each}`]));
  });
  return (pairs?.slice(0, MAX_HEADERS) ?? []) as [string, string][];
}

/** The newer SDK of Gemini has the whole body as its message. The older one keeps the details apart. */
const messageOf = ({ message, errorDetails: details }: Anything): string | undefined =>
  text(Array.isArray(details) ? JSON.stringify({ message, details }) : message);

function bodyOf(error: Anything): string | undefined {
  if (error.$metadata || error.$fault) return text(JSON.stringify({ __type: error.name, message: error.message }));
  // In turn: OpenAI and Anthropic, the AI SDK, axios, got, ky, Stripe, and undici.
  const { response } = error;
  const bodies = [error.error, error.responseBody, response?.data, response?.body, error.data, error.raw, error.body];
  return bodies.map(textOf).find((body) => body !== undefined);
}

/** The method of the request that failed. The AI SDK shows a GET only by the values of its body, which are none. */
function methodOf({ request, config, error, requestBodyValues }: Anything): string | undefined {
  if (requestBodyValues?.constructor === Object && Object.keys(requestBodyValues).length === 0) return "GET";
  // In turn: axios, ky, and Google's Interactions.
  return text(config?.method ?? request?.method ?? error?.httpMeta?.request?.method);
}

function textOf(body: unknown): string | undefined {
  if (typeof body !== "object" || body === null) return text(body);
  if (ArrayBuffer.isView(body)) return text(new TextDecoder().decode(body as BufferSource));
  // A stream or another live object is no parsed body.
  const isData = Array.isArray(body) || Object.getPrototypeOf(Object.getPrototypeOf(body) ?? body) === null;
  return isData ? text(JSON.stringify(body)) : undefined;
}

export interface Description {
  status?: number | undefined;
  [field: string]: unknown;
}

/** An error of grpc-js has its trailers in `metadata`. Each byte of its details crosses as one character. */
function grpcFields({ code, details, metadata }: Anything): Description | undefined {
  if (metadata === undefined || typeof details !== "string") return undefined;
  const trailers = tryTo(() => metadata.getMap()) ?? {};
  const body = text(trailers["grpc-status-details-bin"]?.toString("latin1"));
  return { grpc: number(code), headers: headerPairs(trailers), body };
}

export function describe(error: Anything): Description {
  const description = tryTo(() => {
    const { name, response, request, code } = error;
    const statuses = [error.status, error.statusCode, response?.status, response?.statusCode];
    const headers = error.responseHeaders ?? (response ?? error.$response)?.headers ?? error.headers;
    // Prisma keeps the database's own code beside its name for it.
    const native = error.originalCode ?? error.meta?.code;
    const isGroup = membersOf(error).length > 0;
    // The code of a group is only that of its first member.
    const codes = isGroup ? [] : [native, code, error.errorCode];
    return {
      name: text(name),
      class: text(error.constructor?.name),
      own: isOwn(error) ? text(name) : undefined,
      message: messageOf(error),
      code: codes.map(text).find((each) => each !== undefined),
      kind: text(error.kind),
      number: number(code),
      errno: number(error.errno),
      sqlState: text(error.sqlState),
      errcode: number(error.errcode),
      labels: text(error.errorLabels?.join?.(" ")),
      isClose: "wasClean" in error || "reason" in error || /close|websocket/i.test(text(error.message) ?? ""),
      isGroup,
      smtp: typeof response === "string" && "command" in error ? number(error.responseCode) : undefined,
      digest: text(error.digest),
      syscall: text(error.syscall),
      trace: /^(Abort|Mongo)/.test(name) ? text(error.stack) : undefined,
      hadTimeout: timedAborts.has(error),
      retryAfter: number(error.retryAfter) ?? (isOwn(error) ? reportOf(error)?.retryAfter : undefined),
      method: tryTo(() => methodOf(error)),
      status: [...statuses, error.$metadata?.httpStatusCode].find(httpStatus),
      headers: headers && headerPairs(headers),
      body: tryTo(() => bodyOf(error)),
      // In turn: a redirect of fetch, of axios and of got, and a retry of got, of axios-retry and of the AWS SDK.
      resent:
        (response ?? error).redirected === true ||
        (request?._redirectable ?? request)?._isRedirect === true ||
        request?.redirectUrls?.length > 0 ||
        request?.retryCount > 0 ||
        error.config?.["axios-retry"]?.retryCount > 0 ||
        error.$metadata?.attempts > 1,
      ...grpcFields(error),
    };
  });
  return description ?? {};
}
