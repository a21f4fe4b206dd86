import type { Duration } from "../base/option-types.js";
import { badOption, checked } from "../errors.js";
import { ActiveClaim, type Claim, type Terms, takeKey } from "./claim.js";
import { core } from "./core.js";
import type { Result as Stored } from "./driver.js";
import { ResultNotStored } from "./errors.js";
import { jsonOf, redirectFrom, redirectIn } from "./results.js";
import { backendOf, type Store } from "./store.js";

export interface OnceOptions extends Terms {
  /** What the call asks for. The same key with another payload is refused. */
  payload?: string | Uint8Array | undefined;
  /** Whose key it is. The same key in another scope is another call. */
  scope?: string | undefined;
  /** How long to wait for another worker that holds the key, to return its result. By default it does not wait. */
  wait?: Duration | undefined;
}

function bytesOf(payload: unknown): Uint8Array {
  if (payload == null || typeof payload === "string") return new TextEncoder().encode(payload ?? "");
  if (!ArrayBuffer.isView(payload)) throw badOption("payload", "must be text or a Uint8Array", payload);
  return new Uint8Array(payload.buffer, payload.byteOffset, payload.byteLength).slice();
}

/** Gives the caller's answer, once the record is safe. */
type Answer<Result> = () => Result;

const throwing = (error: unknown) => (): never => {
  throw error;
};

function replay<Result>(stored: Stored): Answer<Result> {
  const redirect = redirectFrom(stored);
  if (redirect) return throwing(redirect);
  try {
    const result = JSON.parse(new TextDecoder().decode(stored.result));
    return () => result;
  } catch {
    return throwing(new ResultNotStored());
  }
}

/** Runs the work, and gives what to store. It is recorded even if its result cannot be kept, since it has happened. */
async function outcomeOf<Result>(work: () => Result | PromiseLike<Result>): Promise<[Stored, Answer<Result>]> {
  let result: Result;
  try {
    result = await work();
  } catch (error) {
    return [redirectIn(error) ?? throwing(error)(), throwing(error)];
  }
  try {
    const json = jsonOf(result);
    return [{ result: new TextEncoder().encode(json) }, () => JSON.parse(json)];
  } catch (cause) {
    return [{}, throwing(new ResultNotStored({ cause }))];
  }
}

/** Thrown through an ORM's transaction, to roll back work that has released its key. */
class Released<Result> {
  readonly answer: Answer<Result>;

  constructor(answer: Answer<Result>) {
    this.answer = answer;
  }
}

/**
 * Does `work` once for this key, among all the workers that share the store. Every caller, the first included, gets
 * the result as JSON gives it back, with `undefined` as `null`. If the work throws, its outcome is unknown and later
 * calls get `OutcomeUnknown`, unless it called `claim.release()` or `atMostOnce` is false.
 */
export async function once<Result, Connection>(
  store: Store<Connection>,
  key: string,
  work: (claim: Claim<Connection>) => Result | PromiseLike<Result>,
  options: OnceOptions = {},
): Promise<Result> {
  const { payload, scope = "", wait, ...terms } = options;
  if (typeof work !== "function") throw badOption("work", "must be a function", work);
  const request = { scope, key, body: bytesOf(payload) };
  const limits = wait == null ? 0 : checked(() => core().wasm.duration("wait", wait));

  if (store?.join) {
    const joined = store.join(async (backend, connection): Promise<Answer<Result>> => {
      const taken = await takeKey(backend, request, terms, limits);
      if (!(taken instanceof ActiveClaim)) return replay(taken);
      try {
        const [stored, answer] = await outcomeOf(() => work({ ...taken.claim, transaction: async () => connection }));
        if (taken.isReleased) throw new Released(answer);
        await taken.finish(stored);
        return answer;
      } finally {
        taken.forget();
      }
    });
    return (await joined.catch((error) => (error instanceof Released ? error.answer : throwing(error))))();
  }

  const taken = await takeKey(backendOf(store), request, terms, limits);
  if (!(taken instanceof ActiveClaim)) return replay<Result>(taken)();
  taken.keep();
  const [stored, answer] = await outcomeOf(() => work(taken.claim)).catch(async (error) => {
    throw await taken.fail(error);
  });
  await taken.finish(stored);
  return answer();
}
