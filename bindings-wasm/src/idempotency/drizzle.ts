// The store in a transaction of Drizzle. The claim, the work and the result commit together or not at all, so no
// lease is involved: a worker that dies leaves nothing behind, and a duplicate waits on the database's lock.
import { badOption } from "../errors.js";
import type { Backend } from "./driver.js";
import { lazyTable, type Store, storeMethods } from "./store.js";

/** The part of a Drizzle database or transaction that is used here. */
interface Database<Transaction> {
  transaction<T>(action: (transaction: Transaction) => Promise<T>): Promise<T>;
}

/** Such a store may last for one request only, so they all share the count that spaces the purges. */
const table = /* @__PURE__ */ lazyTable("postgres", true);

/**
 * Keeps records in PostgreSQL through Drizzle, so that `once` commits them with what `claim.transaction()` writes.
 * Give it a database, or a transaction whose rollback then takes the record with it, and the `sql` of drizzle-orm.
 * A rollback leaves no sign that the work began, so `once` needs `atMostOnce: false` with this store.
 */
export function drizzleStore<Query, Transaction extends { execute(query: Query): PromiseLike<unknown> }>(
  database: Database<Transaction>,
  sql: (strings: TemplateStringsArray, ...values: unknown[]) => Query,
): Store<Transaction> {
  if (typeof database?.transaction !== "function" || !("execute" in database)) {
    throw badOption("database", "must be a Drizzle database or transaction on PostgreSQL", database);
  }
  if (typeof sql !== "function") throw badOption("sql", 'must be the sql that "drizzle-orm" exports', sql);

  const backendIn = (transaction: Transaction): Backend<Transaction> => ({
    table,
    async query(text, values) {
      const result = Object(await transaction.execute(sql(Object.assign(text.split("?"), { raw: [] }), ...values)));
      // pg gives an object with the rows, and postgres.js the rows themselves.
      return {
        rows: [...(result.rows ?? result)],
        changed: result.rowCount ?? result.count ?? result.affectedRows ?? 0,
      };
    },
    begin: () => Promise.reject(new Error("the work is already in Drizzle's transaction")),
  });

  const join: NonNullable<Store<Transaction>["join"]> = (action) =>
    database.transaction((transaction) => action(backendIn(transaction), transaction));
  return { join, ...storeMethods(join) };
}
