// One request, held so that every attempt sends the same thing, whatever the caller changes afterwards.
import { KeyedRequest, record } from "../call/ledger.js";
import { ownScope } from "../call/scopes.js";
import type { Scope } from "../registry.js";
import { httpPart } from "../wasm/http.js";

const KEY_HEADER = "idempotency-key";
/** How much of a body crosses into wasm at once. */
const PIECE = 64 * 1024;
/** What a `Request` holds beside its URL, method, headers, body and signal. */
const SETTINGS = ["cache", "credentials", "integrity", "keepalive", "mode", "redirect", "referrer", "referrerPolicy"];

/** By tag, since `instanceof` fails on another realm's objects and on the `undici` package's. */
const is = (value: unknown, tag: string): boolean => Object.prototype.toString.call(value) === `[object ${tag}]`;

const isStream = (body: object): boolean => Symbol.asyncIterator in body || "getReader" in body || "pipe" in body;

/** Next.js marks the global object when it patches fetch. */
const isUnderNext = (): boolean => Symbol.for("next-patch") in globalThis;

/** The proxy or TLS agent of undici's `Request`. Node 24 keeps it in a private field, where nothing can read it. */
function dispatcherOf(request: Request): unknown {
  const key = Object.getOwnPropertySymbols(request).find(({ description }) => description === "dispatcher");
  return key && Reflect.get(request, key);
}

/** A spread would miss inherited fields, and all those of a `Request` that serves as the init. */
function copyOfInit(init: RequestInit): RequestInit {
  if (Object.getPrototypeOf(init) === Object.prototype) return { ...init };
  const copy: Record<string, unknown> = {};
  for (const name in init) copy[name] = init[name as keyof RequestInit];
  return copy;
}

const isBodiless = (method: string): boolean => /^(GET|HEAD)$/i.test(method);

function copyOfHeaders(headers: HeadersInit): HeadersInit {
  return Object.getPrototypeOf(headers) === Object.prototype ? { ...headers } : new Headers(headers);
}

function copyOfBody(body: BodyInit): BodyInit {
  if (ArrayBuffer.isView(body)) return new Uint8Array(body.buffer, body.byteOffset, body.byteLength).slice();
  if (is(body, "ArrayBuffer")) return (body as ArrayBuffer).slice(0);
  if (is(body, "URLSearchParams")) return new URLSearchParams(body as URLSearchParams);
  if (!is(body, "FormData")) return body;
  const form: FormData = Reflect.construct(body.constructor, []);
  for (const [name, value] of body as FormData) form.append(name, value);
  return form;
}

/** Moves a request's body into a new one, unless it is a stream. Only a stream makes `no-cors` throw. */
function takeBody(request: Request): Request | undefined {
  try {
    return Reflect.construct(request.constructor, [request, { method: "POST", mode: "no-cors" }]);
  } catch {
    return undefined;
  }
}

function digestOf(method: string, url: string, headers: Iterable<[string, string]>, body: Uint8Array): string {
  const wasm = httpPart();
  wasm.digest_begin(method, url, [...headers].map((header) => header.join(":")).join("\n"));
  for (let start = 0; start < body.length; start += PIECE) wasm.digest_add(body.subarray(start, start + PIECE));
  return wasm.digest_finish();
}

export class Outgoing {
  readonly method: string;
  readonly signal: AbortSignal | undefined;
  /** False for a stream, which can be sent once and is never buffered. */
  readonly isReplayable: boolean = true;
  readonly addsKey: boolean;
  /** The attempt of an outer run in which this request is made. */
  readonly scope: Scope | undefined = ownScope();
  /** Its entry in the ledgers of the runs around it, or that they have forbidden it. */
  entry: KeyedRequest | "withheld" | undefined;
  readonly #input: string | Request;
  readonly #request: Request | undefined;
  #init: RequestInit | undefined;
  /** A body that has to be read into bytes before the first attempt. */
  #unread: Request | Response | undefined;

  constructor(input: RequestInfo | URL, init: RequestInit | undefined, mayAddKey: boolean) {
    this.#request = typeof input === "object" && input !== null && "url" in input ? input : undefined;
    this.#input = this.#request ?? String(input);
    this.#init = init ? copyOfInit(init) : undefined;
    this.method = init?.method ?? this.#request?.method ?? "GET";
    this.signal = (init?.signal === undefined ? this.#request?.signal : init.signal) ?? undefined;
    if (this.#init?.headers) this.#init.headers = copyOfHeaders(this.#init.headers);
    this.addsKey = mayAddKey && !this.isIdempotentByMethod && !this.#hasOwnKey;

    const body = this.#init?.body;
    if (typeof body === "string") return;
    if (this.#init && body != null) {
      this.isReplayable = typeof body !== "object" || !isStream(body);
      // Each serialising of a form picks a new boundary, which a server that checks keys takes for a new request.
      if (is(body, "FormData") && this.hasKey) this.#unread = new Response(body);
      else this.#init.body = copyOfBody(body);
    } else if (this.#request && this.#request.body !== null && !isBodiless(this.#request.method)) {
      // In Firefox a request has no `body` field at all, whether or not it has a body.
      this.#unread = takeBody(this.#request);
      this.isReplayable = this.#unread !== undefined;
    }
  }

  get url(): string {
    return this.#request?.url ?? (this.#input as string);
  }

  get isIdempotentByMethod(): boolean {
    return httpPart().is_idempotent(String(this.method), false);
  }

  get followsRedirects(): boolean {
    return (this.#init?.redirect ?? this.#request?.redirect ?? "follow") === "follow";
  }

  get hasIntegrity(): boolean {
    return Boolean(this.#init?.integrity ?? this.#request?.integrity);
  }

  headers(): Headers {
    return new Headers(this.#init?.headers ?? this.#request?.headers);
  }

  /** One header, whose name is given in lower case, or an empty text. */
  header(wanted: string): string {
    const headers = this.#init?.headers ?? this.#request?.headers ?? {};
    if (typeof (headers as Headers).get === "function") return (headers as Headers).get(wanted) ?? "";
    for (const name in headers) {
      if (name.length === wanted.length && name.toLowerCase() === wanted) return `${Reflect.get(headers, name)}`;
    }
    return "";
  }

  /** Equal for two tries of one request. */
  summary(): string {
    const body = this.#init?.body;
    const bytes = new TextEncoder().encode(typeof body === "string" ? body : "");
    return `${digestOf(this.method, this.url, [], bytes)} ${this.addsKey ? "" : this.header(KEY_HEADER)}`;
  }

  get hasKey(): boolean {
    return this.addsKey || this.#hasOwnKey;
  }

  get #hasOwnKey(): boolean {
    return this.header(KEY_HEADER) !== "";
  }

  /** Does what must be done once, before the call begins. Gives a promise only if there is a body to read. */
  prepare(): Promise<void> | undefined {
    return this.#unread ? this.#read(this.#unread).then(() => this.#chooseKey()) : this.#chooseKey();
  }

  async #read(unread: Request | Response): Promise<void> {
    const headers = this.headers();
    // A form has only now been given its boundary.
    const type = unread instanceof Response && unread.headers.get("content-type");
    if (type && !headers.has("content-type")) headers.set("content-type", type);
    this.#init = { ...this.#init, headers, body: await unread.arrayBuffer() };
  }

  #chooseKey(): Promise<void> | undefined {
    const { scope } = this;
    if (scope === undefined || !this.hasKey || this.isIdempotentByMethod) {
      if (this.addsKey) this.#setKey(crypto.randomUUID());
      return undefined;
    }
    const digest = this.#digest();
    return digest instanceof Promise ? digest.then((read) => this.#record(scope, read)) : this.#record(scope, digest);
  }

  #record(scope: Scope, digest: string | undefined): undefined {
    const entry = record(scope, new KeyedRequest(this.addsKey ? undefined : this.header(KEY_HEADER), digest));
    this.entry = entry ?? "withheld";
    if (entry && this.addsKey) this.#setKey(entry.key);
  }

  #setKey(key: string): void {
    const headers = this.headers();
    headers.set(KEY_HEADER, key);
    this.#init = { ...this.#init, headers };
  }

  /** A stream cannot be read twice, so it cannot be compared with anything. */
  #digest(): string | undefined | Promise<string> {
    if (!this.isReplayable) return undefined;
    const body = this.#init?.body ?? "";
    if (typeof body === "string")
      return digestOf(this.method, this.url, this.headers(), new TextEncoder().encode(body));
    // A blob or search parameters bring a content type of their own, which this adds to the headers.
    const message = new Response(body, { headers: this.headers() });
    return message
      .arrayBuffer()
      .then((bytes) => digestOf(this.method, this.url, message.headers, new Uint8Array(bytes)));
  }

  /** A request like this one, without its body. */
  head(): Request {
    return new Request(this.url, { method: this.method, headers: this.headers() });
  }

  /** A request like this one, for the caller's `cost` to read once it is prepared. A body that can be sent only once is left out. */
  copy(): Request {
    const body = this.isReplayable ? this.#init?.body : undefined;
    return new Request(this.url, { method: this.method, headers: this.headers(), body: body ?? null });
  }

  /** Has fetch show a redirect instead of following it. */
  stopAtRedirects(): void {
    this.#init ??= {};
    this.#init.redirect = "manual";
  }

  /** The arguments of one attempt: the caller's own, with `signal` in place of theirs if it is given. */
  arguments(signal: AbortSignal | undefined, isRetry: boolean): [string | Request, RequestInit | undefined] {
    const request = this.#request;
    const init = signal ? { ...this.#init, signal } : this.#init;
    if (!request || !init) return [this.#input, init];
    // Next.js memoizes a failed GET unless it comes as a URL with a signal beside it.
    if (signal && isRetry && isBodiless(this.method) && isUnderNext()) return [request.url, { ...this.flat(), signal }];
    // Any init resets the referrer of a request.
    const whole = { referrer: request.referrer, referrerPolicy: request.referrerPolicy, ...init };
    if (!this.#unread) return [request, whole];
    return [Reflect.construct(request.constructor, [request, whole]), { ...whole, body: null }];
  }

  /** Everything but the URL, as one init. */
  flat(): RequestInit {
    const settings = SETTINGS.map((name) => [name, this.#request && Reflect.get(this.#request, name)]);
    const held = Object.fromEntries(settings.filter(([, value]) => value !== undefined && value !== "navigate"));
    const dispatcher = this.#request && dispatcherOf(this.#request);
    return {
      ...held,
      ...(dispatcher ? { dispatcher } : {}),
      ...this.#init,
      method: this.method,
      headers: this.headers(),
    };
  }
}
