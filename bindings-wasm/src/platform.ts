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
  /** Says that no value is in use. Until then, Node before 24 pays for it on every promise. */
  release(): void;
}

type Storage<T> = new () => Omit<Ambient<T>, "release"> & { disable(): void };

/** Browsers have no `AsyncLocalStorage`, and get nothing. */
export function newAmbient<T>(): Ambient<T> | undefined {
  const Storage: Storage<T> | undefined =
    Reflect.get(globalThis, "AsyncLocalStorage") ??
    builtin<{ AsyncLocalStorage: Storage<T> }>("node:async_hooks")?.AsyncLocalStorage;
  if (Storage === undefined) return undefined;
  const storage = new Storage();
  return {
    run: (value, action) => storage.run(value, action),
    getStore: () => storage.getStore(),
    release() {
      try {
        storage.disable();
      } catch {
        // workerd does not implement it, and has no such cost.
      }
    },
  };
}
