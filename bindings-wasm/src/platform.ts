// Node's modules, reached without an import that a browser or edge bundle would trip over.

interface NodeProcess {
  getBuiltinModule?(name: string): unknown;
  cwd(): string;
}

export const nodeProcess = (): NodeProcess | undefined => Reflect.get(globalThis, "process");

export const builtin = <T>(name: string): T | undefined => nodeProcess()?.getBuiltinModule?.(name) as T | undefined;

/** A value that follows asynchronous calls. */
export interface Ambient<T> {
  run<R>(value: T, action: () => R): R;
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
    run(value, action) {
      const before = current;
      current = value;
      try {
        return action();
      } finally {
        current = before;
      }
    },
  };
}
