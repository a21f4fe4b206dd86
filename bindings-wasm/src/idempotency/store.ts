// What a store is to its user.
import type { Machine, Table } from "#glue/receiver";
import { badOption, checked } from "../errors.js";
import { checkpointsOn } from "./checkpoints.js";
import { checkAddress } from "./claim.js";
import { core } from "./core.js";
import { type Backend, Driver, type Outcome, type Result } from "./driver.js";
import { jsonOf, storedResponse } from "./results.js";

declare const CONNECTION: unique symbol;

/** A key whose work began and was not recorded. */
export interface UnknownKey {
  readonly scope: string;
  /** The key that the client sent, as `resolve` and `release` take it. */
  readonly key: string;
  /** What the work had as `claim.key`, under which a provider knows it. */
  readonly providerKey: string;
  /** When the outcome became unknown. */
  readonly since: Date;
}

/** @internal What a batch needs of a store. It reaches this through the store, so the main entry holds none of it. */
export interface Checkpoints {
  /** Throws if no checkpoint can have this name. */
  check(name: string): void;
  recall(name: string, key: string): Promise<{ value: unknown; target: string | undefined } | "failed" | undefined>;
  /** Gives the value as a later run will read it. */
  record(name: string, key: string, value: unknown, target: string | undefined): Promise<unknown>;
  recordFailure(name: string, key: string): Promise<unknown>;
}

/** Where records are kept. It comes from `sqliteStore`, `postgresStore` or `drizzleStore`. */
export interface Store<Connection = unknown> {
  /** Carries the type of `claim.transaction()`. It does not exist at run time. */
  readonly [CONNECTION]?: Connection;
  /** A page of the unknown outcomes, oldest first. For the next page, give this one's last entry as `after`. */
  unknown(page?: { after?: UnknownKey | undefined; limit?: number | undefined }): Promise<UnknownKey[]>;
  /**
   * Records what really happened, as a result or a `Response`, for a key whose outcome is unknown. It says whether
   * it did: a key that is completed, or whose worker still holds it, stays as it is.
   */
  resolve(scope: string, key: string, result: unknown): Promise<boolean>;
  /** Frees a key whose outcome is unknown, once you have found that nothing happened. It answers as `resolve` does. */
  release(scope: string, key: string): Promise<boolean>;
  /** @internal */
  readonly checkpoints: Checkpoints;
  /** @internal Set if the store has connections of its own. */
  readonly backend?: Backend<Connection>;
  /** @internal Set if it writes through an ORM: runs an action in a savepoint, or in a transaction if there is none. */
  readonly join?: <T>(action: (backend: Backend<Connection>, connection: Connection) => Promise<T>) => Promise<T>;
}

/** @internal A store's table in the core is made on first use, so that making a store loads no wasm. */
export function lazyTable(database: "sqlite" | "postgres", isJoined = false): () => Table {
  let table: Table | undefined;
  return () => {
    table ??= new (core().wasm.Table)(database === "postgres", isJoined);
    return table;
  };
}

/** @internal The methods of a store. `use` runs an action with the store's backend. */
export function storeMethods(
  use: (action: (backend: Backend<unknown>) => Promise<Outcome>) => Promise<Outcome>,
): Pick<Store, "unknown" | "resolve" | "release" | "checkpoints"> {
  const run = (machine: () => Machine) => use(async (backend) => new Driver(backend).run(checked(machine)));
  const settle = async (scope: string, key: string, result: Result | undefined): Promise<boolean> => {
    checkAddress(scope, key);
    return (await run(() => core().wasm.Machine.settle(scope, key, result)))[1] === 1;
  };
  return {
    async unknown({ after, limit } = {}) {
      // An entry may have been through JSON, on its way to an operator's page and back.
      const { scope, key, since } = after ?? { scope: "", key: "", since: 0 };
      const time = new Date(since).getTime();
      if (typeof scope !== "string" || typeof key !== "string" || Number.isNaN(time)) {
        throw badOption("after", "must be an entry of the page before", after);
      }
      const outcome = await run(() => core().wasm.Machine.list_unknown(scope, key, time, limit));
      const page = outcome[0] === "unknown" ? outcome[1] : [];
      return page.map(([scope, key, providerKey, since]) => ({ scope, key, providerKey, since: new Date(since) }));
    },
    async resolve(scope, key, result) {
      // A framework may replace the global class, so `instanceof` would take its replies for results.
      const isReply = typeof Object(result).arrayBuffer === "function" && "status" in Object(result);
      const stored = isReply
        ? await storedResponse(result as Response)
        : { result: new TextEncoder().encode(jsonOf(result)) };
      return settle(scope, key, stored);
    },
    release: (scope, key) => settle(scope, key, undefined),
    checkpoints: checkpointsOn(run),
  };
}

/** @internal */
export const storeOn = <Connection>(backend: Backend<Connection>): Store<Connection> => ({
  backend,
  ...storeMethods((action) => action(backend)),
});

/** @internal */
export function backendOf<Connection>(store: Store<Connection>): Backend<Connection> {
  if (!store?.backend) throw badOption("store", "must come from sqliteStore or postgresStore", store);
  return store.backend;
}
