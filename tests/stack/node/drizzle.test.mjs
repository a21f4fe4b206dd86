// The work and its record commit together through Drizzle.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { sql } from "drizzle-orm";
import { drizzle as onPg } from "drizzle-orm/node-postgres";
import { drizzle as onPostgresJs } from "drizzle-orm/postgres-js";
import { retry, transient } from "ritenta";
import { drizzleStore, once, postgresStore } from "ritenta/idempotency";
import { startProgram, startService } from "./verdicts.mjs";

const postgres = await startService("postgres");
const DATABASES = { pg: onPg(postgres.url), "postgres.js": onPostgresJs(postgres.url) };
const pool = DATABASES.pg.$client;
await pool.query("CREATE TABLE charges (key text, worker text)");
after(() => Promise.all(Object.values(DATABASES).map((db) => db.$client.end())).then(() => postgres.stop()));

const workers = async (key) =>
  (await pool.query("SELECT worker FROM charges WHERE key = $1", [key])).rows.map(({ worker }) => worker);

const pay = (db, key, worker, then = () => worker) =>
  once(
    drizzleStore(db, sql),
    key,
    async (claim) => {
      await (await claim.transaction()).execute(sql`INSERT INTO charges VALUES (${key}, ${worker})`);
      return then(claim);
    },
    { atMostOnce: false },
  );

for (const [driver, db] of Object.entries(DATABASES)) {
  describe(`on ${driver}`, () => {
    test("an outer rollback takes the record with it", async () => {
      const key = crypto.randomUUID();
      await assert.rejects(
        db.transaction((outer) => pay(outer, key, "first").then(() => outer.rollback())),
        /Rollback/,
      );
      assert.deepEqual([await pay(db, key, "second"), await workers(key)], ["second", ["second"]]);
    });

    test("work that throws is undone, and the outer transaction goes on", async () => {
      const key = crypto.randomUUID();
      await db.transaction(async (outer) => {
        await assert.rejects(
          pay(outer, key, "first", () => assert.fail("its own")),
          /its own/,
        );
        await pay(outer, key, "second");
      });
      assert.deepEqual(await workers(key), ["second"]);
    });

    test("work that releases its key is undone, and the default terms are refused with the reason", async () => {
      const key = crypto.randomUUID();
      assert.equal(await pay(db, key, "first", (claim) => claim.release() ?? "not yet"), "not yet");
      await assert.rejects(once(drizzleStore(db, sql), key, assert.fail), /atMostOnce must be set to false.*rollback/);
      assert.deepEqual([await pay(db, key, "second"), await workers(key)], ["second", ["second"]]);
    });

    test("it lists and resolves what a plain store left unknown", async (t) => {
      t.mock.method(console, "error", () => {});
      const [key, store] = [crypto.randomUUID(), drizzleStore(db, sql)];
      await assert.rejects(once(postgresStore(pool), key, assert.fail));
      assert.deepEqual(
        (await store.unknown()).map((each) => each.key),
        [key],
      );
      assert.deepEqual([await store.resolve("", key, "found"), await pay(db, key, "second")], [true, "found"]);
    });

    for (const isolationLevel of ["read committed", "repeatable read", "serializable"]) {
      test(`eight callers that race at ${isolationLevel} make one effect, which a plain store replays`, async () => {
        const key = crypto.randomUUID();
        const race = (_, number) =>
          retry(() => db.transaction((outer) => pay(outer, key, `${number}`), { isolationLevel }), {
            on: transient,
            maxAttempts: 100,
            delays: [10],
          });
        const answers = await Promise.all(Array.from({ length: 8 }, race));
        answers.push(await once(postgresStore(pool), key, assert.fail));
        assert.deepEqual([...new Set(answers)], await workers(key));
      });
    }
  });
}

for (const step of ["after the claim", "after the effect", "after the record", "before the reply"]) {
  test(`a worker killed ${step} leaves exactly one effect`, async () => {
    const [, signal] = await startProgram(join(import.meta.dirname, "drizzle-worker.mjs"), [postgres.url, step, step])
      .exited;
    const winner = step === "before the reply" ? "first" : "second";
    assert.deepEqual(
      [signal, await pay(DATABASES.pg, step, "second"), await workers(step)],
      ["SIGKILL", winner, [winner]],
    );
  });
}
