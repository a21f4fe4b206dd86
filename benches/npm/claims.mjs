// The cost of claiming and completing a new key, with a thousand keys stored and with a million.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import pg from "pg";
import { once, postgresStore, sqliteStore } from "ritenta/idempotency";
import { startService } from "../../bindings-wasm/tests/services.mjs";
import { interleave, printTable, timed } from "./measure.mjs";

const [folder, postgres] = [mkdtempSync(join(tmpdir(), "ritenta-claims-")), await startService("postgres")];
const pools = [];

/** Copies of the first record, under keys that spread as the measured ones do. */
const fill = (count, key) => `
  WITH RECURSIVE numbers(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < ${count})
  INSERT INTO ritenta_idempotency (scope, key, format, fingerprint, owner, lease_until, expires_at, head, result)
  SELECT scope, ${key}, format, fingerprint, owner, lease_until, expires_at + n, head, result
  FROM numbers, (SELECT * FROM ritenta_idempotency LIMIT 1) AS first ORDER BY 2`;

const OPEN = {
  async SQLite(count) {
    const path = join(folder, `${count}.db`);
    const store = sqliteStore(path);
    await once(store, "first", () => 1);
    new DatabaseSync(path).exec(`${fill(count, "lower(hex(randomblob(16)))")}; PRAGMA wal_checkpoint(TRUNCATE)`);
    return store;
  },
  async PostgreSQL(count) {
    const pool = new pg.Pool({ connectionString: postgres.url, options: `-c search_path=keys${count}` });
    pools.push(pool);
    await pool.query(`CREATE SCHEMA keys${count}`);
    const store = postgresStore(pool);
    await once(store, "first", () => 1);
    await pool.query(`${fill(count, "md5(n::text)")}; ANALYZE ritenta_idempotency`);
    return store;
  },
};

const rows = [];
for (const [name, open] of Object.entries(OPEN)) {
  const claim = (store) => () => timed(() => once(store, crypto.randomUUID(), () => 1));
  const { few, many } = await interleave(300, { few: claim(await open(1e3)), many: claim(await open(1e6)) });
  rows.push([name, few * 1000, many * 1000, many / few]);
}
await Promise.all(pools.map((pool) => pool.end()));
await postgres.stop();
rmSync(folder, { recursive: true });
printTable("One `once` with a new key", ["Store", "µs, a thousand keys", "µs, a million keys", "Ratio"], rows);
