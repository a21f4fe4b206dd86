import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { PolicyError, retry } from "ritenta";
import {
  KeyInProgress,
  KeyMismatch,
  LeaseLost,
  once,
  postgresStore,
  ResultNotStored,
  StoreUnavailable,
  sqliteStore,
} from "ritenta/idempotency";
import { counted, gate, rejection } from "../operations.mjs";
import { startProgram } from "../services.mjs";
import { charge, connect, KINDS, REPEATABLE, startDatabase } from "./stores.mjs";

const charging = (result) => async (claim) => {
  await charge(claim);
  return result;
};

const AFTER_THE_OTHER = { ...REPEATABLE, wait: "1m" };

for (const kind of KINDS) {
  describe(`once, on ${kind}`, () => {
    let db;
    before(async () => {
      db = await startDatabase(kind);
    });
    after(() => db.stop());

    async function haltedWorker(t, key, step, lease) {
      const worker = startProgram(join(import.meta.dirname, "worker.mjs"), [db.location, key, step, lease]);
      t.after(() => worker.child.kill("SIGKILL"));
      assert.equal(await worker.line(), "halted");
      return worker;
    }

    test("the work runs once, and every caller gets the same JSON", async () => {
      const result = { at: new Date(0), text: "é\0😀" };
      const expected = { at: "1970-01-01T00:00:00.000Z", text: "é\0😀" };
      assert.deepEqual(await once(db.store, "a", charging(result), { payload: "5" }), expected);
      assert.deepEqual(await once(db.store, "a", assert.fail, { payload: Buffer.from("5") }), expected);
      await assert.rejects(once(db.store, "a", assert.fail, { payload: "6" }), KeyMismatch);
      assert.equal(await once(db.store, "a", () => {}, { scope: "another" }), null);
      assert.equal(await db.charges("a"), 1);
    });

    test("keys and scopes stay text", async () => {
      const hostile = "'); DROP TABLE charges; -- ? $1";
      assert.equal(await once(db.store, hostile, charging(1), { scope: hostile }), 1);
      assert.equal(await db.charges(hostile), 1);
    });

    test("repeatable work that throws is rolled back, and its next run is a rerun", async () => {
      const broken = async (claim) => (await charge(claim)) && Promise.reject(new RangeError("declined"));
      await assert.rejects(once(db.store, "b", broken, REPEATABLE), RangeError);
      assert.equal(await once(db.store, "b", async (claim) => (await charge(claim)) && claim.rerun, REPEATABLE), true);
      assert.equal(await db.charges("b"), 1);
    });

    test("work that releases its key is rolled back, whether it returns or throws, and is forgotten", async () => {
      const releasing = (end) => async (claim) => (await charge(claim)) && (claim.release() ?? end());
      assert.equal(
        await once(
          db.store,
          "freed",
          releasing(() => "not yet"),
          { payload: "1" },
        ),
        "not yet",
      );
      await assert.rejects(
        once(
          db.store,
          "freed",
          releasing(() => assert.fail("declined")),
          { payload: "2" },
        ),
        /declined/,
      );
      assert.equal(await once(db.store, "freed", ({ rerun }) => rerun), false);
      assert.equal(await db.charges("freed"), 0);
    });

    test("the key for a provider differs between scopes, and with no scope is the request's own", async () => {
      const keysIn = (scope) => once(db.store, "cart-1", ({ key, requestKey }) => [key, requestKey], { scope });
      const digest = createHash("sha256").update("ann\0cart-1").digest("hex");
      const [ann, bob] = [await keysIn("ann"), await keysIn("bob")];
      assert.match(ann[0], new RegExp(`^${digest.slice(0, 8)}-.{4}-8.{3}-[89ab].{3}-${digest.slice(20, 32)}$`));
      assert.deepEqual([ann[0] === bob[0], ann[1], await keysIn("")], [false, "cart-1", ["cart-1", "cart-1"]]);
    });

    test("a caller that may wait gets the other worker's result, and one whose wait ends is told to come back", async () => {
      const [began, finish] = [gate(), gate()];
      const first = once(db.store, "waited", () => began.open() ?? finish.opened);
      await began.opened;
      const patient = once(db.store, "waited", assert.fail, { wait: "1m" });
      await assert.rejects(once(db.store, "waited", assert.fail, { wait: 100 }), KeyInProgress);
      finish.open("done");
      assert.deepEqual([await first, await patient], ["done", "done"]);
    });

    test("Next.js's redirect() commits the work, and is thrown again for a retry", async () => {
      const digest = "NEXT_REDIRECT;push;/orders/7?a=b;c;303;";
      const redirect = Object.assign(new Error("NEXT_REDIRECT"), { digest });
      const work = async (claim) => (await charge(claim)) && Promise.reject(redirect);
      assert.equal(await rejection(once(db.store, "action", work)), redirect);
      await assert.rejects(once(db.store, "action", assert.fail), { message: "NEXT_REDIRECT", digest });
      assert.equal(await db.charges("action"), 1);
    });

    test("a duplicate is told to wait while a transaction is open in this process, and other keys queue", async () => {
      const [began, finish, second] = [gate(), gate(), connect(db.location)];
      const first = once(db.store, "c", async (claim) => (await charge(claim)) && (began.open() ?? finish.opened));
      await began.opened;
      const others = [db.store, second.store].map((store, index) => once(store, `c${index}`, charging(index)));
      for (const store of [db.store, second.store]) {
        const error = await rejection(once(store, "c", assert.fail));
        assert.deepEqual([error instanceof KeyInProgress, error.retryAfter], [true, 1000]);
      }
      const onRetry = (event) => finish.open(event.waitSource);
      assert.equal(await retry(() => once(db.store, "c", assert.fail), { onRetry }), "server");
      assert.deepEqual(await Promise.all([first, ...others]), ["server", 0, 1]);
      await second.close();
    });

    test("100 callers racing for 10 keys make 10 effects", async () => {
      const call = (_, index) =>
        once(db.store, `race${index % 10}`, charging(index)).catch((error) =>
          assert.ok(error instanceof KeyInProgress),
        );
      await Promise.all(Array.from({ length: 100 }, call));
      assert.equal(await db.charges("race%"), 10);
    });

    for (const step of ["after the claim", "after the effect", "before the reply"]) {
      test(`a worker killed ${step} leaves exactly one effect once the client retries`, async (t) => {
        const { child, exited } = await haltedWorker(t, step, step, "1h");
        child.kill("SIGKILL");
        await exited;
        const recorded = step === "before the reply";
        if (!recorded) await assert.rejects(once(db.store, step, assert.fail), KeyInProgress);
        await db.age(step, "lease_until");
        assert.equal(
          await once(db.store, step, charging("the second"), AFTER_THE_OTHER),
          recorded ? "the first worker" : "the second",
        );
        assert.equal(await db.charges(step), 1);
      });
    }

    for (const step of ["after the claim", "after the effect"]) {
      test(`a worker paused ${step} past its lease commits only if its key was not taken`, async (t) => {
        const key = `paused ${step}`;
        const { child, line } = await haltedWorker(t, key, step, "1s");
        await sleep(1100);
        const successor = once(db.store, key, charging("the second"), AFTER_THE_OTHER);
        // A paused process keeps SQLite's one write lock, so there its successor has to wait for it.
        const isTaken = kind === "PostgreSQL" || step === "after the claim";
        if (isTaken) await successor;
        child.stdin.write("\n");
        const expected = isTaken ? ["LeaseLost", "the second", 1] : ["the first worker", "the first worker", 1];
        assert.deepEqual([await line(), await successor, await db.charges(key)], expected);
      });
    }

    test("work that hangs in its transaction loses it after renewFor, and can write no more", async () => {
      const [began, resume] = [gate(), gate()];
      const hanging = async (claim) => {
        began.open();
        await charge(claim);
        await resume.opened;
        await charge(claim);
      };
      const first = rejection(once(db.store, "hung", hanging, { ...REPEATABLE, lease: 300, renewFor: 300 }));
      await began.opened;
      assert.equal(await once(db.store, "hung", charging(2), AFTER_THE_OTHER), 2);
      resume.open();
      assert.ok((await first) instanceof LeaseLost);
      assert.equal(await db.charges("hung"), 1);
    });

    test("a result that is too large or is not JSON never causes a second effect", async () => {
      const fits = "x".repeat(2 ** 20 - 2);
      for (const work of [charging(fits), assert.fail]) assert.equal(await once(db.store, "fits", work), fits);
      assert.equal(await once(db.store, "large", charging(`${fits}x`)), `${fits}x`);
      await assert.rejects(once(db.store, "bigint", charging(1n)), ResultNotStored);
      for (const key of ["large", "bigint"]) {
        await assert.rejects(once(db.store, key, assert.fail), ResultNotStored);
        assert.equal(await db.charges(key), 1);
      }
    });

    test("an expired key runs anew, and expired records are purged 500 at a time", async () => {
      const work = counted(() => 1);
      await once(db.store, "old", work);
      await db.age("old", "expires_at");
      await once(db.store, "old", work, { payload: "another" });
      assert.equal(work.calls, 2);

      await db.sql(`WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 700)
        INSERT INTO ritenta_idempotency SELECT 'stale', CAST(n AS text), 1, '', '', NULL, 1, NULL, NULL, 0 FROM numbers`);
      const fresh = connect(db.location);
      await once(fresh.store, "the first claim", work);
      await fresh.close();
      assert.equal((await db.sql("SELECT key FROM ritenta_idempotency WHERE scope = 'stale'")).length, 200);
    });

    test("a record of a newer format is refused, and is neither overwritten nor purged", async () => {
      await once(db.store, "newer", () => 1);
      await db.sql("UPDATE ritenta_idempotency SET format = 3, expires_at = 1 WHERE key = 'newer'");
      const fresh = connect(db.location);
      await once(fresh.store, "another first claim", () => 1);
      await assert.rejects(once(fresh.store, "newer", assert.fail), { name: "StoreUnavailable", message: /newer/ });
      await fresh.close();
    });

    test("a claim cannot begin a transaction once its work has returned", async () => {
      let kept;
      await once(db.store, "late", (claim) => {
        kept = claim;
      });
      await assert.rejects(kept.transaction(), /after the work had returned/);
      assert.throws(kept.release, /after the work had returned/);
    });

    if (kind !== "PostgreSQL") return;

    test("the database's clock decides, not the worker's", async (t) => {
      await once(db.store, "skew", () => 1);
      t.mock.method(Date, "now", () => 4e12);
      assert.equal(await once(db.store, "skew", assert.fail), 1);
    });

    test("a store that goes down during the work commits nothing, runs no more work, and recovers", async () => {
      const interrupted = async (claim) => (await charge(claim)) && db.server.tell("stop");
      await assert.rejects(once(db.store, "down", interrupted, REPEATABLE), LeaseLost);
      await assert.rejects(once(db.store, "down", assert.fail), StoreUnavailable);
      await db.server.tell("start");
      await db.age("down", "lease_until");
      assert.equal(await once(db.store, "down", charging(1), REPEATABLE), 1);
      assert.equal(await db.charges("down"), 1);
    });
  });
}

test("bad arguments are refused by name, before the store is touched", async () => {
  const store = sqliteStore(assert.fail);
  for (const key of ["", "x".repeat(256), "é", 7])
    await assert.rejects(once(store, key, assert.fail), /idempotency key/);
  for (const scope of ["\0", "\ud800", "é".repeat(513), 7])
    await assert.rejects(once(store, "a", assert.fail, { scope }), /scope/);
  await assert.rejects(once(store, "a", assert.fail, { payload: { amount: 5 } }), { option: "payload" });
  await assert.rejects(once(store, "a", assert.fail, { lease: 0 }), PolicyError);
  await assert.rejects(once(store, "a", assert.fail, { retension: "1h" }), /nearest is retention/);
  await assert.rejects(once(store, "a", assert.fail, { wait: "soon" }), { option: "wait" });
  await assert.rejects(store.unknown({ limit: 0 }), { option: "limit" });
  await assert.rejects(store.unknown({ after: "a" }), { option: "after" });
  await assert.rejects(store.resolve("", "a", "x".repeat(2 ** 20)), /at most 1 MiB/);
  await assert.rejects(once({}, "a", assert.fail), { option: "store" });
  assert.throws(() => sqliteStore({ prepare() {} }), /must be a path, or a function/);
  assert.throws(() => postgresStore("postgresql://"), { option: "pool" });
});
