// The two databases behind one face, with a table `charges` for the effects that tests count.
import { mkdtempSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { postgresStore, sqliteStore } from "ritenta/idempotency";
import { startService } from "../services.mjs";

export const Sqlite =
  process.getBuiltinModule("node:sqlite")?.DatabaseSync ?? createRequire(import.meta.url)("better-sqlite3");

/** Runs SQL with `?` for values on either driver's connection, and gives the rows. */
export async function query(connection, sql, ...values) {
  if (connection.prepare) return connection.prepare(sql)[sql.startsWith("SELECT") ? "all" : "run"](...values);
  const numbered = sql.split("?").reduce((text, piece, index) => `${text}$${index}${piece}`);
  return (await connection.query(numbered, values)).rows;
}

export const charge = async (claim) =>
  query(await claim.transaction(), "INSERT INTO charges VALUES (?)", claim.requestKey);

export function connect(location) {
  if (!location.startsWith("postgresql:")) {
    const store = sqliteStore(location);
    return { store, close: () => store.close() };
  }
  const pool = new pg.Pool({ connectionString: location });
  return { store: postgresStore(pool), close: () => pool.end() };
}

export async function startDatabase(kind) {
  const folder = mkdtempSync(join(tmpdir(), "ritenta-store-"));
  const server = kind === "PostgreSQL" ? await startService("postgres") : undefined;
  const location = server?.url ?? join(folder, "keys.db");
  const own = server ? new pg.Pool({ connectionString: location }).on("error", () => {}) : new Sqlite(location);
  const sql = (...statement) => query(own, ...statement);
  await sql("CREATE TABLE charges (key text)");
  const { store, close } = connect(location);
  return {
    location,
    server,
    store,
    sql,
    charges: async (key) => (await sql("SELECT key FROM charges WHERE key LIKE ?", key)).length,
    /** Ends a key's lease or retention now, so that no test has to sleep through one. */
    age: (key, column) =>
      sql(`UPDATE ritenta_idempotency SET ${column} = 1 WHERE key LIKE ? AND ${column} IS NOT NULL`, key),
    async stop() {
      await Promise.all([close(), server ? own.end() : own.close()]);
      await server?.stop();
      rmSync(folder, { recursive: true });
    },
  };
}

/** The terms of work that is safe to run again. */
export const REPEATABLE = { atMostOnce: false };

export const KINDS = ["SQLite", "PostgreSQL"];
