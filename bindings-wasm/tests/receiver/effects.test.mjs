// An effect outside the database happens once, whatever the store does.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import pg from "pg";
import { retry, transient } from "ritenta";
import { claimOf, idempotent, LeaseLost, OutcomeUnknown, once, postgresStore } from "ritenta/idempotency";
import { counted, rejection } from "../operations.mjs";
import { Relay } from "../schedules/relay.mjs";
import { inParallel, startService } from "../services.mjs";
import { charge, connect, KINDS, query, REPEATABLE, startDatabase } from "./stores.mjs";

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
          [await once(db.store, key, late, { lease: 50, renewFor: 50 }), await once(db.store, key, assert.fail)],
          [false, false],
        );
      }
    });

    test("a rerun that throws frees its key, and the next worker still hears of the first", async () => {
      const reruns = [];
      const lookUp = ({ rerun }) => reruns.push(rerun) && Promise.reject(new Error("the lookup failed"));
      const first = async () => {
        await db.age("doubted", "lease_until");
        for (const _ of [1, 2]) await assert.rejects(once(db.store, "doubted", lookUp, REPEATABLE), /lookup/);
      };
      await assert.rejects(once(db.store, "doubted", first, REPEATABLE), LeaseLost);
      assert.deepEqual(reruns, [true, true]);
    });

    test("a lease is renewed while the work runs, and no longer than renewFor; its successor is a rerun", async () => {
      const leaseEnd = async () =>
        Number((await db.sql("SELECT lease_until FROM ritenta_idempotency WHERE key = 'long'"))[0].lease_until);
      const work = async () => {
        const first = await leaseEnd();
        while ((await leaseEnd()) === first) await sleep(10);
        await sleep(1200);
        assert.ok((await leaseEnd()) <= first + 800_000);
        assert.equal(await once(db.store, "long", ({ rerun }) => rerun, REPEATABLE), true);
      };
      await assert.rejects(once(db.store, "long", work, { ...REPEATABLE, lease: 200, renewFor: 600 }), LeaseLost);
    });

    test("a living worker keeps its key past its lease, and an open transaction past its idle limit", async (t) => {
      const other = connect(db.location);
      t.after(other.close);
      let waiting;
      const work = async (claim) => {
        await sleep(1500);
        waiting = once(other.store, "open", assert.fail, { wait: "1m" });
        await charge(claim);
        return sleep(6500, "done");
      };
      assert.deepEqual([await once(db.store, "open", work, { lease: "1s" }), await waiting], ["done", "done"]);
      assert.equal(await db.charges("open"), 1);
    });

    test("work that throws never runs again, until its key is released", async (t) => {
      const logged = t.mock.method(console, "error", () => {});
      const work = async () => {
        assert.equal(await db.store.release("", 'a "b"'), false, "its worker still holds it");
        throw new RangeError("declined");
      };
      await assert.rejects(once(db.store, 'a "b"', work), RangeError);
      assert.match(
        logged.mock.calls[0].arguments[0],
        /^ritenta event=outcome-unknown scope="" key="a \\"b\\"" fix=.*atMostOnce/,
      );
      for (const atMostOnce of [true, false]) {
        const error = await rejection(once(db.store, 'a "b"', assert.fail, { atMostOnce }));
        assert.deepEqual([error instanceof OutcomeUnknown, transient(error)], [true, false]);
        assert.match(error.message, /claim\.release\(\).*atMostOnce: false/);
      }
      assert.equal(await db.store.release("", 'a "b"'), true);
      assert.equal(await once(db.store, 'a "b"', () => 1), 1);
      assert.equal(await db.store.release("", 'a "b"'), false, "it is completed");
      await assert.rejects(once(db.store, "a", assert.fail, { atMostOnce: "yes" }), { option: "atMostOnce" });
    });

    test("unknown outcomes outlast a short retention, are listed in pages, and replay what resolves them", async (t) => {
      t.mock.method(console, "error", () => {});
      const [options, passedOn, started] = [{ scope: "ann", retention: 1 }, [], Date.now()];
      const charging = ({ key }) => passedOn.push(key) && assert.fail("after the charge");
      for (const key of "abcde") await assert.rejects(once(db.store, key, charging, options), /after the charge/);
      await assert.rejects(once(db.store, "repeatable", assert.fail, REPEATABLE));
      const pages = [await db.store.unknown({ limit: 2 })];
      while (pages.at(-1).length > 0) pages.push(await db.store.unknown({ limit: 2, after: pages.at(-1).at(-1) }));
      assert.deepEqual(
        pages.map((page) => page.map(({ key }) => key).join("")),
        ["ab", "cd", "e", ""],
      );
      assert.deepEqual(
        pages.flat().map(({ providerKey }) => providerKey),
        passedOn,
      );
      assert.ok(pages[0][0].scope === "ann" && pages[0][0].since >= started - 1);

      assert.deepEqual(
        [await db.store.resolve("ann", "a", { paid: 5 }), await db.store.resolve("ann", "a", 6)],
        [true, false],
      );
      assert.deepEqual(await once(db.store, "a", assert.fail, options), { paid: 5 });
      for (const key of "bcde") await db.store.release("ann", key);
      assert.deepEqual(await db.store.unknown(), []);
    });

    test("a client of the empty scope cannot send the key that a provider has for another scope", async () => {
      const passedOn = (key, scope) => once(db.store, key, (claim) => claim.key, { scope });
      const [anns, random] = [await passedOn("cart-1", "ann"), crypto.randomUUID()];
      for (const key of [anns, anns.toUpperCase()]) assert.notEqual((await passedOn(key)).toLowerCase(), anns);
      assert.equal(await passedOn(random), random);
    });

    test("a worker whose key was resolved under it cannot commit", async () => {
      const work = async (claim) => {
        await db.age("resolved", "lease_until");
        await db.store.resolve("", "resolved", "the operator's");
        return charge(claim);
      };
      await assert.rejects(once(db.store, "resolved", work), LeaseLost);
      assert.deepEqual(
        [await once(db.store, "resolved", assert.fail), await db.charges("resolved")],
        ["the operator's", 0],
      );
    });

    test("work that can never end is rolled back and left unknown, and work that only waits keeps its key", async (t) => {
      t.mock.method(console, "error", () => {});
      setFlagsFromString("--expose-gc");
      const collecting = setInterval(runInNewContext("gc"), 20);
      t.after(() => clearInterval(collecting));
      assert.equal(await once(db.store, "waiting", () => sleep(200, "done")), "done");
      await new Promise((began) => {
        void once(db.store, "dropped", (claim) =>
          charge(claim)
            .then(began)
            .then(() => new Promise(() => {})),
        );
      });
      await assert.rejects(once(db.store, "dropped", assert.fail, { wait: "1m" }), OutcomeUnknown);
      assert.equal(await db.charges("dropped"), 0);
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
        t.mock.method(console, "error", () => {});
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
        const second = await once(db.store, key, assert.fail, { wait: "1m" }).catch((error) => error.name);
        assert.deepEqual([first, second], isFreed ? [0, 0] : ["LeaseLost", "OutcomeUnknown"]);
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
      assert.deepEqual([await post(), await post()], ["idempotency_not_recorded", "idempotency_outcome_unknown"]);
      assert.equal(handler.calls, 1);
    });

    for (const level of ["repeatable read", "serializable"]) {
      test(`all work is recorded at ${level}, which stays the work's own level`, async (t) => {
        const store = postgresStore(
          poolFor(t, { options: `-c default_transaction_isolation=${level.replace(" ", "\\ ")}` }),
        );
        await crowd(store, level);
        const slow = async (claim) => sleep(200, await query(await claim.transaction(), "SHOW transaction_isolation"));
        assert.deepEqual(await once(store, level, slow, { lease: 60 }), [{ transaction_isolation: level }]);
      });
    }

    test("all work is recorded behind PgBouncer in transaction mode", async (t) => {
      const bouncer = await startService("pgbouncer", db.location);
      const pool = poolFor(t, { connectionString: bouncer.url });
      t.after(bouncer.stop);
      await crowd(postgresStore(pool), "bounced");
    });

    test("a pool with no timeout of its own does not hang a request", async (t) => {
      const pool = poolFor(t, { max: 1 });
      const hog = await pool.connect();
      const refused = rejection(once(postgresStore(pool, { timeout: 100 }), "hung", assert.fail));
      assert.match((await refused.finally(() => hog.release())).message, /did not answer within 100 ms/);
    });

    test("a claim whose answer is lost is known by its worker, and one that is never answered is taken back", async (t) => {
      const relay = Object.assign(new Relay(), { upstream: Number(new URL(db.location).port) });
      const connectionString = `postgresql://postgres@127.0.0.1:${await relay.listen()}/postgres`;
      const store = postgresStore(poolFor(t, { connectionString }), { timeout: 500 });
      t.after(() => relay.close());
      await once(store, "connects", () => {});
      relay.cutAfter = 2;
      assert.equal(await once(store, "lost answer", ({ rerun }) => rerun), false);
      assert.ok(relay.cutAfter < 0);

      relay.stall(2000);
      await assert.rejects(once(store, "no answer", assert.fail), { name: "StoreUnavailable" });
      await sleep(2000);
      assert.equal(await once(db.store, "no answer", () => "ran", { wait: "1m" }), "ran");
    });

    test("a record's commit waits for the disk where the server's commits do not", async (t) => {
      await db.sql(`CREATE TABLE commits (setting text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
          AS 'BEGIN INSERT INTO commits VALUES (current_setting(''synchronous_commit'')); RETURN NULL; END';
        CREATE TRIGGER noted AFTER INSERT OR UPDATE ON ritenta_idempotency
          FOR EACH ROW WHEN (NEW.scope = 'synced') EXECUTE FUNCTION note()`);
      const pool = poolFor(t, { options: "-c synchronous_commit=off", max: 1 });
      await once(postgresStore(pool), "plain", () => {}, { scope: "synced" });
      await once(postgresStore(pool), "within", charge, { scope: "synced" });
      assert.deepEqual(await db.sql("SELECT setting FROM commits"), Array(4).fill({ setting: "on" }));
      assert.deepEqual(await query(pool, "SHOW synchronous_commit"), [{ synchronous_commit: "off" }]);
    });

    test("a store that is away as the work returns gets the record later, even after the caller has left", async () => {
      const away = async () => (await db.server.tell("stop")) && "done";
      await assert.rejects(once(db.store, "away", away, { lease: 100 }), LeaseLost);
      await db.server.tell("start");
      assert.equal(await retry(() => once(db.store, "away", assert.fail)), "done");
    });
  });
}
