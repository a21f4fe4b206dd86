import { badOption } from "../errors.js";
import { type Claim, expiryOf, readTerms, type Terms, takeKey } from "./claim.js";
import { core } from "./core.js";
import { LeaseLost, ResultNotStored } from "./errors.js";
import { Holder } from "./holder.js";
import { addressOf, backendOf, type Store } from "./store.js";
import type { Stored } from "./table.js";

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

/** Gives the caller's answer, once the record is safe. */
type Answer<Result> = () => Result;

function replay<Result>({ result }: Stored): Answer<Result> {
  if (result === null) throw new ResultNotStored();
  return () => JSON.parse(new TextDecoder().decode(result));
}

/** Work is recorded even if its result cannot be kept, since its effect has happened. */
function encode<Result>(result: Result): [Stored, Answer<Result>] {
  try {
    const json = JSON.stringify(result) ?? "null";
    const bytes = new TextEncoder().encode(json);
    return [{ head: null, result: bytes.length <= core().maxResult ? bytes : null }, () => JSON.parse(json)];
  } catch (cause) {
    const refuse = (): never => {
      throw new ResultNotStored({ cause });
    };
    return [{ head: null, result: null }, refuse];
  }
}

/**
 * Does `work` once for this key, among all the workers that share the store. Every caller, the first included, gets
 * the result as JSON gives it back, with `undefined` as `null`. Work that throws releases the key, unless `atMostOnce`.
 */
export async function once<Result, Connection>(
  store: Store<Connection>,
  key: string,
  work: (claim: Claim<Connection>) => Result | PromiseLike<Result>,
  options: OnceOptions = {},
): Promise<Result> {
  const { payload, scope = "", ...terms } = options;
  const address = addressOf(scope, key);
  if (typeof work !== "function") throw badOption("work", "must be a function", work);
  const [bytes, rules] = [bytesOf(payload), readTerms(terms, "payload scope")];

  if (store?.join) {
    if (rules.atMostOnce) throw badOption("atMostOnce", "needs a store that remembers work which rolls back", true);
    const answer = await store.join(async (table, connection): Promise<Answer<Result>> => {
      const taken = await takeKey(table, address, () => [bytes], rules);
      if (!("claim" in taken)) return replay(taken);
      const [stored, answer] = encode<Result>(
        await work({ scope, key, rerun: taken.rerun, transaction: async () => connection }),
      );
      const isRecorded = await expiryOf(table, taken)
        .then((expiry) => table.completeInTransaction(address, taken.claim, expiry, stored))
        .catch((cause) => Promise.reject(new LeaseLost({ cause })));
      if (!isRecorded) throw new LeaseLost();
      return answer;
    });
    return answer();
  }

  const backend = backendOf(store);
  const taken = await takeKey(backend.table, address, () => [bytes], rules);
  if (!("claim" in taken)) return replay<Result>(taken)();
  const holder = new Holder(backend, taken);
  let result: Result;
  try {
    result = await work(holder.claim);
  } catch (error) {
    throw await holder.fail(error);
  }
  const [stored, answer] = encode(result);
  await holder.finish(stored);
  return answer();
}
