import { badOption, checked } from "../errors.js";
import { type Claim, checkScope, Holder, readTerms, type Terms, tableOf, takeKey } from "./claim.js";
import { core } from "./core.js";
import { ResultNotStored } from "./errors.js";
import type { Store } from "./store.js";

export interface OnceOptions extends Terms {
  /** What the call asks for. The same key with another payload is refused. */
  payload?: string | Uint8Array | undefined;
  /** Whose key it is. The same key in another scope is another call. */
  scope?: string | undefined;
}

function bytesOf(payload: unknown): Uint8Array<ArrayBuffer> {
  if (payload == null || typeof payload === "string") return new TextEncoder().encode(payload ?? "");
  if (!ArrayBuffer.isView(payload)) throw badOption("payload", "must be text or a Uint8Array", payload);
  return new Uint8Array(payload.buffer, payload.byteOffset, payload.byteLength).slice();
}

/**
 * Does `work` once for this key, among all the workers that share the store. Every caller, the first included, gets
 * the result as JSON gives it back, with `undefined` as `null`. Work that throws releases the key.
 */
export async function once<Result, Connection>(
  store: Store<Connection>,
  key: string,
  work: (claim: Claim<Connection>) => Result | PromiseLike<Result>,
  options: OnceOptions = {},
): Promise<Result> {
  const { payload, scope = "", ...terms } = options;
  if (typeof key !== "string") throw badOption("the idempotency key", "must be text", key);
  checked(() => core().wasm.check_key(key));
  if (typeof work !== "function") throw badOption("work", "must be a function", work);
  checkScope(scope);

  const taken = await takeKey(tableOf(store), [scope, key], bytesOf(payload), readTerms(terms, "payload scope"));
  if (!(taken instanceof Holder)) {
    if (taken.result === null) throw new ResultNotStored();
    return JSON.parse(new TextDecoder().decode(taken.result));
  }

  const result = await taken.work(work);
  let json: string;
  try {
    json = JSON.stringify(result) ?? "null";
  } catch (cause) {
    // The effect has happened, so the record is completed all the same.
    await taken.complete({ head: null, result: null });
    throw new ResultNotStored({ cause });
  }
  const bytes = new TextEncoder().encode(json);
  await taken.complete({ head: null, result: bytes.length <= core().maxResult ? bytes : null });
  return JSON.parse(json);
}
