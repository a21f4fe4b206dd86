// A 307 or a 308 tells the client to send its request, and so its key, somewhere else.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { idempotent } from "ritenta/idempotency";
import { KINDS, startDatabase } from "./stores.mjs";

const MOVES = {
  "https://shop/pay/": [307, "https://shop/pay"],
  "https://shop/older?n=1": [308, "/old?n=1#top"],
  "https://shop/old?n=1": [307, "//shop/pay?n=1"],
  "https://shop/buy": [307, "pay"],
  "http://shop/pay": [308, "https://shop/pay"],
  "https://shop/seen": [303, "/pay"],
};

for (const kind of KINDS) {
  describe(`redirects, on ${kind}`, () => {
    let db;
    before(async () => {
      db = await startDatabase(kind);
    });
    after(() => db.stop());

    function shop(key) {
      const runs = [];
      const handler = ({ url }) => {
        runs.push(url);
        if (!(url in MOVES)) return new Response("paid", { status: 201 });
        const [status, location] = MOVES[url];
        return new Response(null, { status, headers: { location } });
      };
      const guarded = idempotent(handler, { store: db.store, scope: () => "ann" });
      const send = (url, body = "5") =>
        guarded(new Request(url, { method: "POST", headers: { "idempotency-key": key }, body }));
      async function follow(url, hops = 3) {
        const { status, headers } = await send(url);
        if (![307, 308].includes(status) || hops === 0) return status;
        return follow(new URL(headers.get("location"), url).href.split("#")[0], hops - 1);
      }
      return { runs, send, follow };
    }

    for (const start of ["https://shop/pay/", "https://shop/older?n=1", "https://shop/buy", "http://shop/pay"]) {
      test(`a request to ${start} is paid once, and a retry from the start gets its reply`, async () => {
        const { runs, follow } = shop(start);
        assert.deepEqual([await follow(start), await follow(start)], [201, 201]);
        assert.deepEqual(runs, [...new Set(runs)]);
      });
    }

    test("a handler that redirects may have done its work, so only the request that it points to runs", async () => {
      const { runs, send } = shop("done");
      const statuses = [];
      for (const [path, body] of [["pay/"], ["pay/"], ["pay/", "6"], ["refund"], ["pay"], ["pay/", "6"]]) {
        statuses.push((await send(`https://shop/${path}`, body)).status);
      }
      assert.deepEqual([statuses, runs.length], [[307, 307, 422, 422, 201, 422], 2]);
    });

    test("a 303 says that the work is done, so it keeps its key", async () => {
      const { send } = shop("seen");
      assert.deepEqual([(await send("https://shop/seen")).status, (await send("https://shop/pay")).status], [303, 422]);
    });
  });
}
