// What a client with the default policy gets when its request is still in progress.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createFetch } from "ritenta";
import { claimOf, idempotent } from "ritenta/idempotency";
import { counted, gate } from "../operations.mjs";
import { charge, connect, KINDS, startDatabase } from "./stores.mjs";

const post = (key, body = "5") => ({ method: "POST", headers: { "idempotency-key": key }, body });

/** A `fetch` whose first request reaches the handler, and loses its reply after `delay` milliseconds. */
function losingFirstReply(first, delay, later = first) {
  const send = counted(async (input, init) => {
    const request = new Request(input, init);
    if (send.calls > 1) return later(request);
    void first(request);
    await sleep(delay);
    throw new TypeError("fetch failed", { cause: Object.assign(new Error("reset"), { code: "ECONNRESET" }) });
  });
  return send;
}

for (const kind of KINDS) {
  describe(`duplicates, on ${kind}`, { concurrency: true }, () => {
    let db;
    const guard = (handler, store = db.store) => idempotent(handler, { store, scope: () => "ann" });
    before(async () => {
      db = await startDatabase(kind);
    });
    after(() => db.stop());

    test("the lost reply of a charge of 3 s arrives within a deadline of 10 s", async () => {
      const handler = counted(() => sleep(3000, new Response("paid")));
      const send = createFetch({ fetch: losingFirstReply(guard(handler), 1500), deadline: "10s" });
      const response = await send("http://127.0.0.1/pay", post("slow"));
      assert.deepEqual([await response.text(), handler.calls], ["paid", 1]);
    });

    test("the client of a dead worker gets its 410", async (t) => {
      t.mock.method(console, "error", () => {});
      await guard(() => new Response())(new Request("http://127.0.0.1/pay", post("dead")));
      // This is the row that a worker leaves if it dies just after its claim.
      const claimed = "UPDATE ritenta_idempotency SET lease_until = ?, head = NULL, result = NULL WHERE key = 'dead'";
      await db.sql(claimed, (Date.now() + 15_000) * 1000);
      const fetch = losingFirstReply(() => {}, 0, guard(assert.fail));
      assert.equal((await createFetch({ fetch })("http://127.0.0.1/pay", post("dead"))).status, 410);
    });

    if (kind === "SQLite") return;

    test("a worker in a long transaction is not taken for a dead one by another process", async (t) => {
      const [began, finish, other] = [gate(), gate(), connect(db.location)];
      t.after(other.close);
      const handler = async (request) => {
        await charge(claimOf(request));
        await (began.open() ?? finish.opened);
        return new Response("paid");
      };
      const first = guard(handler)(new Request("http://127.0.0.1/pay", post("long")));
      await began.opened;
      await sleep(3000);
      const duplicate = await guard(assert.fail, other.store)(new Request("http://127.0.0.1/pay", post("long")));
      finish.open();
      await first;
      assert.deepEqual([duplicate.status, duplicate.headers.get("retry-after")], [409, "1"]);
    });
  });
}
