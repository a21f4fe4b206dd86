import type { Reason } from "./base/option-types.js";

const markOf = (name: string): symbol => Symbol.for(`ritenta.${name}`);

/** @internal Whether any copy of this package made the error. */
export const isOwn = (error: Error): boolean => error.name !== "Error" && markOf(String(error.name)) in error;

/** @internal Names an error class, and makes `instanceof` hold across the package's bundles and copies. */
export function brand(type: { prototype: Error }, name: string): void {
  const mark = markOf(name);
  Object.defineProperties(type.prototype, {
    name: { value: name, writable: true, configurable: true },
    [mark]: { value: true },
  });
  Object.defineProperty(type, "name", { value: name });
  Object.defineProperty(type, Symbol.hasInstance, {
    value(this: { prototype: Error }, value: object): boolean {
      return this === type ? mark in Object(value) : Object.prototype.isPrototypeOf.call(this.prototype, value);
    },
  });
}

/** An option, a policy document or a saved run was refused. */
export class PolicyError extends Error {
  /** The option at fault, as a path such as `classes.deadlock.maxAttempts`. */
  readonly option: string | undefined;

  constructor(message: string, option?: string) {
    super(message);
    this.option = option;
  }
}
brand(PolicyError, "PolicyError");

/** A run stopped with no error to rethrow: `until` never passed, no attempt was made, or a key could not be sent again. */
export class RetryError extends Error {
  /** Why the run stopped. */
  readonly reason: Reason;
  /** The last result that `until` turned down. It is not enumerable, so that logging the error leaves it out. */
  declare readonly result: unknown;

  constructor(reason: Reason, message: string, result?: unknown, cause?: unknown) {
    super(message, cause === undefined ? undefined : { cause });
    this.reason = reason;
    Object.defineProperty(this, "result", { value: result });
  }
}
brand(RetryError, "RetryError");

/** A stream reported an error, or ended before its closing event. */
export class StreamError extends Error {
  /** What the server's error event said, if there was one. It is not enumerable, since it may repeat the prompt. */
  declare readonly body: string | undefined;

  constructor(message: string, body?: string) {
    super(message);
    Object.defineProperty(this, "body", { value: body });
  }
}
brand(StreamError, "StreamError");

/** @internal Makes a call into wasm, which throws a refusal as `[message, option]`. */
export function checked<T>(call: () => T): T {
  try {
    return call();
  } catch (thrown) {
    throw Array.isArray(thrown) ? new PolicyError(thrown[0], thrown[1]) : thrown;
  }
}

/** @internal Refuses one of the binding's own options. It shows the value's type alone, which holds no secret. */
export function badOption(option: string, fix: string, value: unknown): PolicyError {
  return new PolicyError(`${option} ${fix} (got ${value === null ? "null" : typeof value})`, option);
}
