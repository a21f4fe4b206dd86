// Hosts that stop a request's code once its response has gone, or its client has left.

import { waitUntil } from "#loader";

interface RequestContext {
  get?(): { waitUntil?(work: Promise<unknown>): void } | undefined;
}

const CONTEXTS = [Symbol.for("@vercel/request-context"), Symbol.for("@next/request-context")];

/** Asks the host, if it is one of those, to keep the current request's code running until this work is over. */
export function outlive(work: Promise<unknown>): void {
  const contexts = CONTEXTS.map((key) => (Reflect.get(globalThis, key) as RequestContext | undefined)?.get?.());
  const host = contexts.find((context) => context?.waitUntil) ?? { waitUntil };
  try {
    host.waitUntil?.(work.catch(() => {}));
  } catch {
    // Outside a request there is nothing to keep running.
  }
}
