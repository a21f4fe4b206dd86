// The store in a transaction of Drizzle. The claim, the work and the result commit together or not at all, so no
// lease is involved: a worker that dies leaves nothing behind, and a duplicate waits on the database's lock.
import { badOption } from "../errors.js";
import { core } from "./core.js";
import { StoreUnavailable } from "./errors.js";
import { addressOf, releaseIn, type Store } from "./store.js";
import { Ledger, POSTGRES, type Queries, type Statement, Table } from "./table.js";

/** The part of a Drizzle database or transaction that is used here. */
interface Database<Transaction> {
  transaction<T>(action: (transaction: Transaction) => Promise<T>): Promise<T>;
}

/** Such a store may last for one request only, so they all share the count that spaces the purges. */
const ledger = new Ledger();

/**
 * Keeps records in PostgreSQL through Drizzle, so that `once` commits them with what `claim.transaction()` writes.
 * Give it a database, or a transaction whose rollback then takes the record with it, and the `sql` of drizzle-orm.
 */
export function drizzleStore<Query, Transaction extends { execute(query: Query): PromiseLike<unknown> }>(
  database: Database<Transaction>,
  sql: (strings: TemplateStringsArray, ...values: unknown[]) => Query,
): Store<Transaction> {
  if (typeof database?.transaction !== "function" || !("execute" in database)) {
    throw badOption("database", "must be a Drizzle database or transaction on PostgreSQL", database);
  }
  if (typeof sql !== "function") throw badOption("sql", 'must be the sql that "drizzle-orm" exports', sql);

  async function tableIn(transaction: Transaction): Promise<Table> {
    const run = async ([text, ...values]: Statement) =>
      Object(await transaction.execute(sql(Object.assign(text.split("?"), { raw: [] }), ...values)));
    // pg gives an object with the rows, and postgres.js the rows themselves.
    const queries: Queries = {
      get: (statement) => run(statement).then((result) => (result.rows ?? result)[0]),
      change: (statement) =>
        run(statement).then((result) => (result.rowCount ?? result.count ?? result.affectedRows) > 0),
    };
    // It looks each time, because a rollback can take away a table that it made.
    if ((await queries.get(["SELECT to_regclass('ritenta_idempotency') IS NULL AS missing"]))?.missing) {
      for (const statement of core().schema.postgres.split(";")) if (statement.trim()) await run([statement]);
    }
    return new Table(POSTGRES, queries, ledger);
  }

  const join: NonNullable<Store<Transaction>["join"]> = (action) =>
    database.transaction(async (transaction) => {
      const table = await tableIn(transaction).catch((cause) => Promise.reject(new StoreUnavailable({ cause })));
      return action(table, transaction);
    });
  return { join, release: (scope, key) => join((table) => releaseIn(table, addressOf(scope, key))) };
}
