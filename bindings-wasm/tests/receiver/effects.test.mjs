// An effect outside the database happens once, whatever the store does.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { retry, transient } from "ritenta";
import {
  claimOf,
  idempotent,
  KeyInProgress,
  LeaseLost,
  OutcomeUnknown,
  once,
  postgresStore,
} from "ritenta/idempotency";
import { counted, rejection } from "../operations.mjs";
import { inParallel, startService } from "../services.mjs";
import { charge, connect, KINDS, query, startDatabase } from "./stores.mjs";

for (const kind of KINDS) {
  describe(`effects, on ${kind}`, () => {
    let db;
    before(async () => {
      db = await startDatabase(kind);
    });
    after(() => db.stop());

    test("work past its lease is recorded, with or without a transaction", async () => {
      for (const [key, first] of Object.entries({ plain: () => {}, within: charge })) {
        const late = async (claim) => {
          await first(claim);
          return sleep(150, claim.rerun);
        };
        assert.deepEqual(
          [await once(db.store, key, late, { lease: 50 }), await once(db.store, key, assert.fail)],
          [false, false],
        );
      }
    });

    test("a rerun that throws frees its key, and the next worker still hears of the first", async () => {
      const reruns = [];
      const lookUp = ({ rerun }) => reruns.push(rerun) && Promise.reject(new Error("the lookup failed"));
      const first = async () => {
        await db.age("doubted", "lease_until");
        for (const _ of [1, 2]) await assert.rejects(once(db.store, "doubted", lookUp), /lookup/);
      };
      await assert.rejects(once(db.store, "doubted", first), LeaseLost);
      assert.deepEqual(reruns, [true, true]);
    });

    test("a lease is renewed while the work runs, and no longer than renewFor; its successor is a rerun", async () => {
      const leaseEnd = async () =>
        Number((await db.sql("SELECT lease_until FROM ritenta_idempotency WHERE key = 'long'"))[0].lease_until);
      const work = async () => {
        const first = await leaseEnd();
        while ((await leaseEnd()) === first) await sleep(10);
        await sleep(700);
        assert.ok((await leaseEnd()) <= first + 400_000);
        assert.equal(await once(db.store, "long", ({ rerun }) => rerun), true);
      };
      await assert.rejects(once(db.store, "long", work, { lease: 200, renewFor: 600 }), LeaseLost);
    });

    test("an open transaction keeps its key under renewFor", async (t) => {
      const [terms, other] = [{ lease: 100, renewFor: "1m", atMostOnce: true }, connect(db.location)];
      t.after(other.close);
      let waiting;
      const work = async (claim) => {
        await charge(claim);
        await sleep(300);
        await assert.rejects(once(db.store, "open", assert.fail, terms), KeyInProgress);
        waiting = retry(() => once(other.store, "open", assert.fail, terms));
        return sleep(50, "done");
      };
      assert.deepEqual([await once(db.store, "open", work, terms), await waiting], ["done", "done"]);
    });

    test("atMostOnce never runs unrecorded work again, until it is released", async () => {
      const work = async () => {
        assert.equal(await db.store.release("", "strict"), false, "its worker still holds it");
        throw new RangeError("declined");
      };
      await assert.rejects(once(db.store, "strict", work, { atMostOnce: true }), RangeError);
      for (const atMostOnce of [true, false]) {
        const error = await rejection(once(db.store, "strict", assert.fail, { atMostOnce }));
        assert.deepEqual([error instanceof OutcomeUnknown, transient(error)], [true, false]);
      }
      assert.equal(await db.store.release("", "strict"), true);
      assert.equal(await once(db.store, "strict", () => 1, { atMostOnce: true }), 1);
      assert.equal(await db.store.release("", "strict"), false, "it is completed");
      await assert.rejects(once(db.store, "a", assert.fail, { atMostOnce: "yes" }), { option: "atMostOnce" });
    });

    if (kind === "SQLite") {
      test("each commit is synced", async () => {
        const level = async (claim) => (await query(await claim.transaction(), "SELECT * FROM pragma_synchronous"))[0];
        assert.deepEqual(await once(db.store, "synced", level), { synchronous: 2 });
      });
      return;
    }

    function poolFor(t, settings) {
      const pool = new pg.Pool({ connectionString: db.location, ...settings });
      t.after(() => pool.end());
      return pool;
    }

    /** Calls that nobody retries, half of them with a transaction. */
    async function crowd(store, name, terms) {
      const work = (index) => async (claim) => sleep(2, index % 2 && (await charge(claim)) && index);
      await inParallel(400, 8, (index) => once(store, `${name} ${index}`, work(index), terms));
      assert.equal(await db.charges(`${name} %`), 200);
    }

    test("a pool that is busy is waited for, and one that stays busy does not free the key", async (t) => {
      for (const isFreed of [true, false]) {
        const [pool, key] = [poolFor(t, { max: 1, connectionTimeoutMillis: 200 }), `busy ${isFreed}`];
        let hog;
        const work = async (claim) => {
          hog = await pool.connect();
          if (isFreed) setTimeout(() => hog.release(), 300);
          return (await charge(claim)).length;
        };
        const call = retry(() => once(postgresStore(pool), key, work), {
          on: (error) => hog === undefined && transient(error),
        });
        const first = await call.catch((error) => hog.release() ?? error.name);
        const second = await once(db.store, key, assert.fail).catch((error) => error.name);
        assert.deepEqual([first, second], isFreed ? [0, 0] : ["LeaseLost", "KeyInProgress"]);
      }
    });

    test("a 503 that answers the store's own error does not free the key", async (t) => {
      t.mock.method(console, "error", () => {});
      const pool = poolFor(t, { max: 1, connectionTimeoutMillis: 200 });
      // The handler takes the pool's one connection, so its transaction cannot begin.
      const handler = counted(async (request) => {
        const hog = await pool.connect();
        const unavailable = () => hog.release() ?? new Response(null, { status: 503 });
        return claimOf(request).transaction().catch(unavailable);
      });
      const guarded = idempotent(handler, { store: postgresStore(pool), scope: () => "" });
      await retry(() => pool.query("SELECT 1"), { maxAttempts: 20 });
      const post = async () => {
        const request = new Request("http://127.0.0.1/", { method: "POST", headers: { "idempotency-key": "503" } });
        return (await (await guarded(request)).json()).code;
      };
      assert.deepEqual([await post(), await post()], ["idempotency_not_recorded", "idempotency_key_in_use"]);
      assert.equal(handler.calls, 1);
    });

    for (const level of ["repeatable read", "serializable"]) {
      test(`all work is recorded at ${level}, which stays the work's own level`, async (t) => {
        const store = postgresStore(
          poolFor(t, { options: `-c default_transaction_isolation=${level.replace(" ", "\\ ")}` }),
        );
        await crowd(store, level);
        const slow = async (claim) => sleep(200, await query(await claim.transaction(), "SHOW transaction_isolation"));
        assert.deepEqual(await once(store, level, slow, { lease: 60, renewFor: "1m" }), [
          { transaction_isolation: level },
        ]);
      });
    }

    test("all work is recorded behind PgBouncer in transaction mode", async (t) => {
      const bouncer = await startService("pgbouncer", db.location);
      const pool = poolFor(t, { connectionString: bouncer.url });
      t.after(bouncer.stop);
      await crowd(postgresStore(pool), "bounced", { renewFor: "1h" });
    });

    test("a store that is away as the work returns gets the record later, even after the caller has left", async () => {
      const away = async () => (await db.server.tell("stop")) && "done";
      await assert.rejects(once(db.store, "away", away, { lease: 100 }), LeaseLost);
      await db.server.tell("start");
      assert.equal(await retry(() => once(db.store, "away", assert.fail)), "done");
    });
  });
}
