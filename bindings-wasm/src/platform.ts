// Node's modules, reached without an import that a browser or edge bundle would trip over.

interface NodeProcess {
  getBuiltinModule?(name: string): unknown;
  cwd(): string;
  nextTick(action: () => void): void;
}

export const nodeProcess = (): NodeProcess | undefined => Reflect.get(globalThis, "process");

export const builtin = <T>(name: string): T | undefined => nodeProcess()?.getBuiltinModule?.(name) as T | undefined;

/** The aborts of requests that had a timeout of Google's SDK. */
export const timedAborts = new WeakSet<object>();

interface Channels {
  subscribe(name: string, listen: (message: { request?: { headers: unknown }; error: unknown }) => void): void;
}

/**
 * That SDK reports its timeout as a plain abort, and the fetch of Node 24 empties the stack that would tell the two
 * apart. Only the request shows it, by the header in which the SDK tells the server of the timeout.
 */
export function watchTimedAborts(): void {
  const subscribe = (): void =>
    builtin<Channels>("node:diagnostics_channel")?.subscribe("undici:request:error", ({ request, error }) => {
      if (/x-server-timeout/i.test(`${request?.headers}`)) timedAborts.add(Object(error));
    });
  // No request can time out before the next tick, so the first call need not wait for this.
  if (nodeProcess()?.getBuiltinModule) nodeProcess()?.nextTick(subscribe);
}

/** A value that follows asynchronous calls. */
export interface Ambient<T> {
  run<Given extends unknown[], R>(value: T, action: (...given: Given) => R, ...given: Given): R;
  getStore(): T | undefined;
  /** False where the value is lost at the first `await`. */
  readonly followsAwait: boolean;
}

type Storage<T> = new () => Omit<Ambient<T>, "followsAwait">;

/** Browsers have no `AsyncLocalStorage`, so there the value lasts only until the action returns. */
export function newAmbient<T>(): Ambient<T> {
  const Storage: Storage<T> | undefined =
    Reflect.get(globalThis, "AsyncLocalStorage") ??
    builtin<{ AsyncLocalStorage: Storage<T> }>("node:async_hooks")?.AsyncLocalStorage;
  if (Storage) return Object.assign(new Storage(), { followsAwait: true });
  let current: T | undefined;
  return {
    followsAwait: false,
    getStore: () => current,
    run(value, action, ...given) {
      const before = current;
      current = value;
      try {
        return action(...given);
      } finally {
        current = before;
      }
    },
  };
}
