// What a store is to its user, and the checks of what a record is kept under.
import { badOption, checked } from "../errors.js";
import { core } from "./core.js";
import { StoreUnavailable } from "./errors.js";
import { type Address, type Dialect, type Driver, Table } from "./table.js";

declare const CONNECTION: unique symbol;

/** Where records are kept. It comes from `sqliteStore`, `postgresStore` or `drizzleStore`. */
export interface Store<Connection = unknown> {
  /** Carries the type of `claim.transaction()`. It does not exist at run time. */
  readonly [CONNECTION]?: Connection;
  /**
   * Frees a key whose outcome is unknown, once you have found out what happened, and says whether it did. A key
   * that is completed, or whose worker still holds it, stays as it is.
   */
  release(scope: string, key: string): Promise<boolean>;
  /** @internal Set if the store has connections of its own. */
  readonly backend?: Backend<Connection>;
  /** @internal Set if it writes through an ORM: runs an action in a savepoint, or in a transaction if there is none. */
  readonly join?: <T>(action: (table: Table, connection: Connection) => Promise<T>) => Promise<T>;
}

/** @internal */
export interface Backend<Connection> {
  readonly table: Table;
  readonly driver: Driver<Connection>;
}

/** @internal */
export function storeOn<Connection>(dialect: Dialect, driver: Driver<Connection>): Store<Connection> {
  const table = new Table(dialect, driver);
  return { backend: { table, driver }, release: async (scope, key) => releaseIn(table, addressOf(scope, key)) };
}

/** @internal */
export const releaseIn = (table: Table, address: Address): Promise<boolean> =>
  table.releaseLapsed(address).catch((cause) => Promise.reject(new StoreUnavailable({ cause })));

/** @internal */
export function backendOf<Connection>(store: Store<Connection>): Backend<Connection> {
  if (!store?.backend?.driver) throw badOption("store", "must come from sqliteStore or postgresStore", store);
  return store.backend;
}

/** @internal Two scopes that a database would store alike must not be accepted, or one user could see another's reply. */
export function addressOf(scope: unknown, key: unknown): Address {
  const { wasm, maxScope } = core();
  if (typeof key !== "string") throw badOption("the idempotency key", "must be text", key);
  checked(() => wasm.check_key(key));
  const isText = typeof scope === "string" && scope.length <= maxScope && !/[\0\p{Surrogate}]/u.test(scope);
  if (!isText || new TextEncoder().encode(scope).length > maxScope) {
    throw new TypeError(`scope must be well-formed text of up to ${maxScope} bytes, with no NUL (got ${typeof scope})`);
  }
  return [scope, key];
}
