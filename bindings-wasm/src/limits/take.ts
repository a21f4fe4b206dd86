// One turn at a pacer, outside any call. It is a call whose one attempt does nothing.

import type { Duration } from "../base/option-types.js";
import type { Attempt, Cost } from "../call/attempt.js";
import { Loop } from "../call/loop.js";
import { checked } from "../errors.js";
import { checkOnly, RETRY_CHECKS, readOptions } from "../policy/checks.js";
import { core } from "../wasm/instance.js";
import type { Pacer } from "./pacer.js";

export interface TakeOptions {
  /** What the turn uses of the pacer's `limits`, beside its one request. */
  cost?: Cost | undefined;
  /** How long to wait for the turn. By default it does not wait. A fleet's round trip does not count. */
  maxWait?: Duration | undefined;
  /** Ends that wait. */
  signal?: AbortSignal | undefined;
}

/** A turn that has been taken. */
export interface Turn {
  /** Puts the real cost in the place of the estimate. `{ requests: 0 }` gives the request back. */
  settle(cost: Cost): void;
}

/** @internal */
export async function take(pacer: Pacer, options: TakeOptions): Promise<Turn> {
  checkOnly(options, ["cost", "maxWait", "signal"]);
  const maxWait: number = checked(() => core().wasm.duration("maxWait", options.maxWait ?? 0));
  const turnOf = ({ settle }: Attempt): Turn => ({ settle });
  return await new Loop<Turn, never>(turnOf, { ...options, pacer, maxWait }, readOptions({}, RETRY_CHECKS)).run();
}
