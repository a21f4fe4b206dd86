// A living worker keeps its key, however busy the user's work keeps the store.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { LeaseLost, once, postgresStore } from "ritenta/idempotency";
import { gate } from "../operations.mjs";
import { charge, connect, KINDS, query, startDatabase } from "./stores.mjs";

/** The run has default terms if it is given a length. Otherwise every time in it is a fifth as long. */
const FULL_SECONDS = Number(process.env.RITENTA_OVERLOAD_SECONDS);
const POOL_SIZE = 10;

for (const kind of KINDS) {
  describe(`a busy store, on ${kind}`, () => {
    let db;
    before(async () => {
      db = await startDatabase(kind);
    });
    after(() => db.stop());

    /** A store of its own stands for another process. */
    function anotherStore(t) {
      const { store, close } = connect(db.location);
      t.after(close);
      return store;
    }

    const endings = { commit: () => {}, "roll back": (claim) => claim.release() };
    for (const [ending, end] of Object.entries(endings)) {
      test(`work keeps its key beside transactions that fill the store past its lease, and then ${ending}`, async (t) => {
        const [operator, began, finish] = [anotherStore(t), gate(), gate()];
        const work = () => began.open() ?? finish.opened.then(() => "done");
        // In SQLite a transaction holds up the renewals of every process, and in PostgreSQL only those of its own.
        const living = once(kind === "SQLite" ? anotherStore(t) : db.store, ending, work, { lease: "2s" });
        await began.opened;
        const hog = async (claim) => {
          await charge(claim);
          await sleep(4000);
          end(claim);
        };
        const count = kind === "SQLite" ? 1 : POOL_SIZE;
        const hogs = Array.from({ length: count }, (_, index) => once(db.store, `${ending} ${index}`, hog));
        await sleep(3000);
        const found = await Promise.all([operator.unknown(), db.store.release("", ending), db.store.unknown()]);
        finish.open();
        await Promise.allSettled([...hogs, living]);
        assert.deepEqual(found, [[], false, []]);
        assert.equal(await living, "done");
      });
    }

    test("transactions that hang past renewFor are ended, and write no more", async (t) => {
      t.mock.method(console, "error", () => {});
      const [store, wake, count] = [anotherStore(t), gate(), kind === "SQLite" ? 1 : POOL_SIZE];
      const hang = async (claim) => {
        await charge(claim);
        if (kind === "PostgreSQL") await query(await claim.transaction(), "SELECT pg_sleep(40)").catch(() => {});
        await wake.opened;
        await charge(claim);
      };
      const terms = { lease: 300, renewFor: 600 };
      const hung = Array.from({ length: count }, (_, index) => once(store, `hung ${index}`, hang, terms));
      await sleep(2000);
      const next = await once(store, "next", () => "ran").catch((error) => error.name);
      await sleep(2000); // One connection was enough for it, and the others began a little later.
      wake.open();
      const ends = await Promise.allSettled(hung);
      assert.equal(next, "ran");
      assert.ok(ends.every(({ reason }) => reason instanceof LeaseLost));
      assert.equal(await db.charges("hung %"), 0);
      for (const { scope, key } of await store.unknown()) await store.release(scope, key);
    });

    if (kind === "SQLite") return;

    /** Gives what an operator lists while the pool's one connection is taken, for twice the lease. */
    async function listedWhileFull(t, pool, afterTaking) {
      t.after(() => pool.end());
      const [store, operator] = [postgresStore(pool), anotherStore(t)];
      let taken;
      const work = async () => {
        taken = await pool.connect();
        await afterTaking();
      };
      const call = once(store, t.name, work, { lease: "1500ms" });
      await sleep(3000);
      const listed = (await operator.unknown()).filter(({ key }) => key === t.name);
      taken.release();
      await call;
      return listed;
    }

    test("a result that waits for a connection keeps its key", async (t) => {
      const pool = new pg.Pool({ connectionString: db.location, max: 1 });
      assert.deepEqual(await listedWhileFull(t, pool, () => {}), []);
    });

    test("renewals connect as the pool does, with its password and its listeners", async (t) => {
      const { hostname: host, port } = new URL(db.location);
      const seen = [];
      class Client extends pg.Client {
        constructor(options) {
          super(options);
          seen.push(options.password);
        }
      }
      const pool = new pg.Pool({ host, port, user: "postgres", password: "sesame", max: 1, Client });
      pool.on("connect", () => seen.push("connected"));
      assert.deepEqual(await listedWhileFull(t, pool, () => sleep(3000)), []);
      assert.deepEqual(seen.slice(0, 4), ["sesame", "connected", "sesame", "connected"]);
    });

    test("a role that may open no connection beside its pool still renews", async (t) => {
      await db.sql("CREATE ROLE frugal LOGIN CONNECTION LIMIT 1; GRANT ALL ON ritenta_idempotency TO frugal");
      const pool = new pg.Pool({ connectionString: db.location.replace("postgres@", "frugal@"), max: 1 });
      t.after(() => pool.end());
      const work = () => sleep(3000).then(() => db.store.release("", "frugal"));
      assert.equal(await once(postgresStore(pool), "frugal", work, { lease: "1500ms" }), false);
    });

    test("at three times the pool's capacity, no living key is listed as unknown", async (t) => {
      t.mock.method(console, "error", () => {});
      const [second, seconds] = FULL_SECONDS ? [1000, FULL_SECONDS] : [200, 60];
      const pool = new pg.Pool({ connectionString: db.location });
      t.after(() => pool.end());
      const store = postgresStore(pool, { timeout: 10 * second });
      const [operator, living, listed, calls] = [anotherStore(t), new Set(), new Set(), []];
      let started = 0;
      // Each work calls a provider and then keeps a connection for 2 s, so the pool can serve five a second.
      const work = async (claim) => {
        started++;
        living.add(claim.requestKey);
        try {
          await sleep(8 * second);
          await charge(claim);
          await sleep(2 * second);
        } finally {
          living.delete(claim.requestKey);
        }
      };
      let isOver = false;
      const watching = (async () => {
        while (!isOver) {
          const page = await operator.unknown({ limit: 1000 });
          for (const { key } of page) if (living.has(key)) listed.add(key);
          await sleep(second / 2);
        }
      })();
      for (let tick = 0; tick < seconds; tick++) {
        for (let index = 0; index < 15; index++) {
          calls.push(once(store, `load ${tick} ${index}`, work, { lease: 15 * second }).catch(() => {}));
        }
        await sleep(second);
      }
      await Promise.all(calls);
      isOver = true;
      await watching;
      t.diagnostic(`${calls.length} calls, ${started} began, ${await db.charges("load %")} committed`);
      assert.ok(started > 2 * POOL_SIZE);
      assert.equal(listed.size, 0);
    });
  });
}
