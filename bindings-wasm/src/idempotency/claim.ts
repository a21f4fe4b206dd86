// The life of one claim: taking a key, doing the work, and completing or releasing the record.
import { badOption, checked } from "../errors.js";
import type { Duration } from "../policy/option-types.js";
import { core } from "./core.js";
import { KeyInProgress, KeyMismatch, LeaseLost, StoreUnavailable } from "./errors.js";
import type { Address, Store, Stored, Table, Transaction } from "./store.js";

/** The hold that the work has on its key. */
export interface Claim<Connection = unknown> {
  readonly scope: string;
  readonly key: string;
  /**
   * The connection, inside the transaction that will also complete the record: both commit, or neither.
   * Do not commit or roll back yourself, and do not use it once the work has returned.
   */
  transaction(): Promise<Connection>;
}

export interface Terms {
  /** How long the work may take before another worker can have the key. */
  lease?: Duration | undefined;
  /** How long the result is kept after the work completes. */
  retention?: Duration | undefined;
}

/** @internal */
export type Lengths = readonly [lease: number, retention: number];

/** @internal `others` are the options that may stand beside the terms. */
export const readTerms = (terms: Terms, others: string): Lengths =>
  checked(() => core().wasm.read_terms(terms, others));

/** @internal */
export function tableOf<Connection>(store: Store<Connection>): Table<Connection> {
  if (!store?.table?.driver) throw badOption("store", "must come from sqliteStore or postgresStore", store);
  return store.table;
}

/** @internal Two scopes that a database would store alike must not be accepted, or one user could see another's reply. */
export function checkScope(scope: unknown): asserts scope is string {
  const { maxScope } = core();
  const isText = typeof scope === "string" && scope.length <= maxScope && !/[\0\p{Surrogate}]/u.test(scope);
  if (!isText || new TextEncoder().encode(scope).length > maxScope) {
    throw new TypeError(`scope must be well-formed text of up to ${maxScope} bytes, with no NUL (got ${typeof scope})`);
  }
}

/** @internal The stored result of an earlier call, or the right to do the work. */
export async function takeKey<Connection>(
  table: Table<Connection>,
  address: Address,
  payload: Uint8Array<ArrayBuffer>,
  terms: Lengths,
): Promise<Stored | Holder<Connection>> {
  const { wasm, format } = core();
  const fingerprint = new Uint8Array(await crypto.subtle.digest("SHA-256", payload));
  const owner = crypto.getRandomValues(new Uint8Array(16));
  let refusal: Error | undefined;
  try {
    // A write misses only when another worker has just changed the record.
    while (refusal === undefined) {
      const { row, now } = await table.read(address);
      const [answer, ...times] = wasm.claim(...terms, row, fingerprint, owner, now);
      if (answer === "replay") return row as Stored;
      if (answer === "run") {
        const claim = { format, fingerprint, owner, leaseUntil: times[0], expiresAt: times[1] };
        if (await table.claim(address, row, claim, now)) return new Holder(table, address, owner, terms);
      } else {
        refusal = answer === "mismatch" ? new KeyMismatch() : new KeyInProgress(times[0]);
      }
    }
  } catch (cause) {
    throw new StoreUnavailable({ cause });
  }
  throw refusal;
}

/** The longest timer of JavaScript, and the longest timeout of PostgreSQL. */
const LONGEST_TIMEOUT = 2 ** 31 - 1;

/** @internal */
export class Holder<Connection> {
  readonly #table: Table<Connection>;
  readonly #address: Address;
  readonly #owner: Uint8Array;
  readonly #terms: Lengths;
  readonly #since = performance.now();
  #transaction: Promise<Transaction<Connection>> | undefined;
  #working = true;

  constructor(table: Table<Connection>, address: Address, owner: Uint8Array, terms: Lengths) {
    this.#table = table;
    this.#address = address;
    this.#owner = owner;
    this.#terms = terms;
  }

  /** Does the work. If it throws, the key is released. */
  async work<T>(action: (claim: Claim<Connection>) => T | PromiseLike<T>): Promise<T> {
    const [scope, key] = this.#address;
    try {
      return await action({ scope, key, transaction: () => this.#connection() });
    } catch (error) {
      await this.release();
      throw (await this.#opened())?.lapsed ? new LeaseLost({ cause: error }) : error;
    } finally {
      this.#working = false;
    }
  }

  async #connection(): Promise<Connection> {
    if (!this.#working) throw new TypeError("claim.transaction() was called after the work had returned");
    const left = Math.ceil(this.#terms[0] - (performance.now() - this.#since));
    this.#transaction ??= this.#table.driver.begin(Math.min(Math.max(left, 1), LONGEST_TIMEOUT)).catch((cause) => {
      throw new StoreUnavailable({ cause });
    });
    return (await this.#transaction).connection;
  }

  #opened(): Promise<Transaction<Connection> | undefined> | undefined {
    return this.#transaction?.catch(() => undefined);
  }

  /** Records the result, with the work's transaction if it has one. */
  async complete(stored: Stored): Promise<void> {
    const [table, transaction] = [this.#table, await this.#opened()];
    let cause: unknown;
    try {
      const { row, now } = await table.read(this.#address, transaction);
      const expiresAt = row && core().wasm.complete(...this.#terms, row, this.#owner, now);
      if (expiresAt !== undefined) {
        const completion = table.completion(this.#address, this.#owner, expiresAt, stored);
        if (await (transaction ? transaction.commitIf(completion) : table.driver.change(completion))) return;
      }
    } catch (error) {
      cause = error;
    }
    // An effect outside a transaction has happened, so its key stays held for what is left of the lease.
    if (transaction) await this.release();
    throw new LeaseLost(cause === undefined ? {} : { cause });
  }

  /** Rolls back, and frees the key. If the store is down, the end of the lease frees it. */
  async release(): Promise<void> {
    this.#working = false;
    await (await this.#opened())?.rollback();
    await this.#table.release(this.#address, this.#owner).catch(() => {});
  }
}
