// Listening to a caller's signal. All runs on one signal share one listener, so Node sees no leak to warn of.

class Listeners extends Set<() => void> {
  handleEvent(): void {
    for (const listener of this) listener();
  }
}

const listening = new WeakMap<AbortSignal, Listeners>();

/** Calls `listener` on abort, at once if that is past. Gives the function that stops listening. */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  if (signal.aborted) {
    listener();
    return () => {};
  }
  const listeners = listening.get(signal) ?? new Listeners();
  if (listeners.size === 0) {
    listening.set(signal, listeners);
    signal.addEventListener("abort", listeners, { once: true });
  }
  listeners.add(listener);
  return () => {
    if (listeners.delete(listener) && listeners.size === 0) signal.removeEventListener("abort", listeners);
  };
}

export function throwIfAborted(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw signal.reason;
}

/** Enough for a result to pass through dozens of async functions. Unlike a timer, it works under fake timers. */
const GRACE_MICROTASKS = 100;

/** All the listeners of one abort wait together, since there may be thousands. */
let grace: Promise<void> | undefined;

async function passGrace(): Promise<void> {
  await undefined;
  grace = undefined;
  for (let turn = 1; turn < GRACE_MICROTASKS; turn++) await undefined;
}

/** Calls `listener` soon after an abort. A result that is already on its way comes first, and is kept. */
export function afterAbort(signal: AbortSignal, listener: () => void): () => void {
  return onAbort(signal, () => {
    grace ??= passGrace();
    void grace.then(listener);
  });
}

/** Settles as `work` does, or rejects with the signal's reason. */
export function orAbort<T>(work: T | PromiseLike<T>, signal: AbortSignal | undefined): T | PromiseLike<T> {
  if (signal === undefined) return work;
  let unlisten: () => void;
  return new Promise<T>((resolve, reject) => {
    unlisten = afterAbort(signal, () => reject(signal.reason));
    Promise.resolve(work).then(resolve, reject);
  }).finally(() => unlisten());
}

/** What must live for as long as its key does. */
const kept = new WeakMap<object, unknown[]>();

export function keepWith(owner: object, value: unknown): void {
  kept.set(owner, [...(kept.get(owner) ?? []), value]);
}

let collected: FinalizationRegistry<() => void> | undefined;

/**
 * Aborts `controller` when `source` aborts, for as long as the controller's signal is in use. `AbortSignal.any` would
 * do, but on Node 20 it leaks on a long-lived source and lets an `AbortSignal.timeout` be collected unfired.
 */
export function follow(controller: AbortController, source: AbortSignal): AbortSignal {
  // Older dates of workerd have no weak references, and none of those faults.
  if (typeof FinalizationRegistry === "undefined") return AbortSignal.any([controller.signal, source]);
  keepWith(controller.signal, [controller, source]);
  collected ??= new FinalizationRegistry((unlisten) => unlisten());
  collected.register(controller, abortWeakly(new WeakRef(controller), source));
  return controller.signal;
}

/** A function of its own, so that the listener's closure cannot hold the controller. */
function abortWeakly(controller: WeakRef<AbortController>, source: AbortSignal): () => void {
  return onAbort(source, () => controller.deref()?.abort(source.reason));
}

/** A signal that follows both. */
export function either(first: AbortSignal | undefined, second: AbortSignal | undefined): AbortSignal | undefined {
  if (!first || !second) return first ?? second;
  if (typeof FinalizationRegistry === "undefined") return AbortSignal.any([first, second]);
  const controller = new AbortController();
  follow(controller, first);
  return follow(controller, second);
}
