import assert from "node:assert/strict";
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { after, before, describe, test } from "node:test";
import { createFetch, reportOf } from "ritenta";
import { claimOf, idempotent, sqliteStore } from "ritenta/idempotency";
import { VirtualClock } from "ritenta/testing";
import { counted, gate } from "../operations.mjs";
import { inParallel, listen, startFaults } from "../services.mjs";
import { charge, KINDS, query, REPEATABLE, startDatabase } from "./stores.mjs";

const faults = await startFaults();
after(faults.stop);

const scope = (request) => request.headers.get("user") ?? "nobody";

function payment(key, { origin = "http://127.0.0.1", path = "/pay", user = "ann", ...init } = {}) {
  const headers = { user, ...(key !== undefined && { "idempotency-key": key }) };
  return new Request(origin + path, { method: "POST", body: '{"amount":5}', headers, duplex: "half", ...init });
}

async function pay(request) {
  const { amount } = await request.json();
  await charge(claimOf(request));
  return Response.json(
    { id: crypto.randomUUID(), amount },
    { status: 201, headers: { "x-receipt": "7", "set-cookie": "a=b" } },
  );
}

async function refusalOf(answer) {
  const response = await answer;
  const { status, code, title } = await response.json();
  assert.deepEqual(
    [response.status, response.headers.get("content-type"), typeof title],
    [status, "application/problem+json", "string"],
  );
  return [status, code, response.headers.get("retry-after")].join(" ").trim();
}

async function serve(t, handler) {
  const server = createServer(async (incoming, outgoing) => {
    const { method, headers, url } = incoming;
    const body = Readable.toWeb(incoming);
    const response = await handler(new Request(`http://127.0.0.1${url}`, { method, headers, body, duplex: "half" }));
    outgoing.writeHead(response.status, [...response.headers]).end(Buffer.from(await response.arrayBuffer()));
  });
  return `http://127.0.0.1:${await listen(t, server)}`;
}

for (const kind of KINDS) {
  describe(`idempotent, on ${kind}`, () => {
    let db;
    const guard = (handler, terms) => idempotent(handler, { store: db.store, scope, ...terms });
    before(async () => {
      db = await startDatabase(kind);
    });
    after(() => db.stop());

    test("a retry gets the first reply, marked as a replay and without its cookies; a quoted key is the same key", async () => {
      const [first, second] = [await guard(pay)(payment("a")), await guard(assert.fail)(payment('"a"'))];
      const head = ({ status, headers }) => [
        status,
        ...["x-receipt", "set-cookie", "idempotent-replayed"].map((name) => headers.get(name)),
      ];
      assert.deepEqual(
        [head(first), head(second)],
        [
          [201, "7", "a=b", null],
          [201, "7", null, "true"],
        ],
      );
      assert.equal(await second.text(), await first.text());
      assert.equal(await db.charges("a"), 1);
    });

    test("the same key with another amount, path, query or method gets 422", async () => {
      await guard(pay)(payment("b"));
      for (const change of [
        { body: '{"amount":6}' },
        { path: "/refund" },
        { path: "/pay?to=bob" },
        { method: "PATCH" },
      ]) {
        assert.equal(await refusalOf(guard(assert.fail)(payment("b", change))), "422 idempotency_key_mismatch");
      }
    });

    test("a form with a new boundary, a key with parameters and an unescaped query are replays", async () => {
      const form = (text) => {
        const body = new FormData();
        body.set("bill", new Blob([text]), "a.txt");
        return { body };
      };
      const statusOf = async (...request) => (await guard(() => new Response("paid"))(payment(...request))).status;
      assert.deepEqual(
        [await statusOf("form", form("5")), await statusOf('"form";v=1', form("5")), await statusOf("form", form("6"))],
        [200, 200, 422],
      );
      const asSent = await crypto.subtle.digest("SHA-256", Buffer.from(`POST /pay?n=O'Brien\n{"amount":5}`));
      await db.sql("UPDATE ritenta_idempotency SET fingerprint = ? WHERE key = 'form'", new Uint8Array(asSent));
      assert.deepEqual(
        [await statusOf("form", { path: "/pay?n=O'Brien" }), await statusOf("form", { path: "/pay?n=O'Neill" })],
        [200, 422],
      );
    });

    test("a 409 for a violation that undid the transaction is stored", async () => {
      const handler = counted(async (request) => {
        await charge(claimOf(request));
        const insert = `INSERT ${db.server ? "" : "OR ROLLBACK"} INTO ritenta_idempotency SELECT * FROM ritenta_idempotency`;
        await assert.rejects(query(await claimOf(request).transaction(), insert));
        return new Response("taken", { status: 409 });
      });
      for (let time = 0; time < 2; time++) assert.equal(await (await guard(handler)(payment("taken"))).text(), "taken");
      assert.deepEqual([handler.calls, await db.charges("taken")], [1, 0]);
    });

    test("a throw leaves the outcome unknown, which a client does not retry, until it is resolved", async (t) => {
      t.mock.method(console, "error", () => {});
      await assert.rejects(guard(() => Promise.reject(new RangeError()))(payment("threw")), RangeError);
      const answer = await createFetch()(payment("threw", { origin: await serve(t, guard(assert.fail)) }));
      assert.deepEqual([reportOf(answer).attempts, await refusalOf(answer)], [1, "410 idempotency_outcome_unknown"]);
      await db.store.resolve("ann", "threw", new Response("paid", { status: 201, headers: { "x-receipt": "7" } }));
      const replayed = await guard(assert.fail)(payment("threw"));
      assert.deepEqual([replayed.status, replayed.headers.get("x-receipt"), await replayed.text()], [201, "7", "paid"]);

      await assert.rejects(guard(assert.fail)(payment("threw too")));
      await db.store.resolve("ann", "threw too", { paid: true });
      assert.deepEqual(await (await guard(assert.fail)(payment("threw too"))).json(), { paid: true });
    });

    test("a relayed 429 or 503 is recorded, unless the handler has released its key", async () => {
      for (const status of [429, 503]) {
        const relaying = counted(() => new Response(null, { status }));
        const releasing = counted((request) => claimOf(request).release() ?? new Response(null, { status }));
        for (const _ of [1, 2]) {
          assert.equal((await guard(relaying)(payment(`relayed ${status}`))).status, status);
          assert.equal((await guard(releasing)(payment(`released ${status}`))).status, status);
        }
        assert.deepEqual([relaying.calls, releasing.calls], [1, 2]);
      }
    });

    test("Next.js's redirect() commits, and is replayed as a reply", async () => {
      const redirect = Object.assign(new Error("NEXT_REDIRECT"), { digest: "NEXT_REDIRECT;replace;/café;307;" });
      const handler = guard(async (request) => (await charge(claimOf(request))) && Promise.reject(redirect));
      await assert.rejects(handler(payment("moved")), redirect);
      const { status, headers } = await handler(payment("moved"));
      assert.deepEqual([status, headers.get("location"), await db.charges("moved")], [307, "/caf%C3%A9", 1]);
    });

    test("a client on its default settings outlasts the lease of a worker that has died", async (t) => {
      const [began, clock] = [gate(), new VirtualClock()];
      const dead = guard(() => began.open() ?? new Promise(() => {}), { ...REPEATABLE, renewFor: "15s" });
      void dead(payment("killed"));
      await began.opened;
      const passTime = (wait) =>
        db.sql(
          "UPDATE ritenta_idempotency SET lease_until = lease_until - ? WHERE key = 'killed'",
          Math.ceil(wait * 1000),
        );
      const origin = await serve(t, guard(pay, REPEATABLE));
      const sleep = async (wait) => (await passTime(wait)) && clock.advance(wait);
      const answer = await createFetch({ clock: { now: () => clock.now(), sleep } })(payment("killed", { origin }));
      assert.equal(answer.status, 201);
    });

    test("the same key in another user's scope is another request", async () => {
      const [ann, bob] = [await guard(pay)(payment("c")), await guard(pay)(payment("c", { user: "bob" }))];
      assert.notEqual((await ann.json()).id, (await bob.json()).id);
      assert.equal(await db.charges("c"), 2);
    });

    test("a request in progress gets 409, which a client waits out", async (t) => {
      const [began, finish] = [gate(), gate()];
      const slow = guard(async (request) => {
        const response = await pay(request);
        await (began.open() ?? finish.opened);
        return response;
      });
      const first = slow(payment("d"));
      await began.opened;
      assert.equal(await refusalOf(slow(payment("d"))), "409 idempotency_key_in_use 1");
      const send = createFetch({ onRetry: ({ status }) => status === 409 && finish.open() });
      const second = await send(payment("d", { origin: await serve(t, slow) }));
      assert.equal(await second.text(), await (await first).text());
    });

    test("repeatable work runs again after a throw, a 429 or a 503; a 500 or an empty reply is stored", async () => {
      const answering = (status) =>
        guard(async (request) => (await charge(claimOf(request))) && new Response(null, { status }), REPEATABLE);
      await assert.rejects(answering(99)(payment("e")), RangeError);
      for (const status of [429, 503, 500]) assert.equal((await answering(status)(payment("e"))).status, status);
      assert.deepEqual([(await answering(200)(payment("e"))).status, await db.charges("e")], [500, 1]);
      for (const status of [204, 200]) assert.equal((await answering(status)(payment("empty"))).status, 204);
    });

    test("a reply past the limit, or one that breaks, reaches its client as it is and never causes a second effect", async () => {
      const large = await guard(() => new Response("x".repeat(2 ** 20 + 1)))(payment("large"));
      assert.equal((await large.text()).length, 2 ** 20 + 1);
      const breaking = new ReadableStream({ pull: (controller) => controller.error(new RangeError("broke")) });
      await assert.rejects((await guard(() => new Response(breaking))(payment("broken"))).text());
      for (const key of ["large", "broken"]) {
        assert.equal(await refusalOf(guard(assert.fail)(payment(key))), "410 idempotency_result_not_stored");
      }
    });

    test("a handler that has lost its key is rolled back, and its client is told to ask again", async (t) => {
      t.mock.method(console, "error", () => {});
      const takeOver = () => db.sql("UPDATE ritenta_idempotency SET owner = ? WHERE key = 'f'", new Uint8Array(16));
      const late = guard(async (request) => (await takeOver()) && pay(request));
      assert.equal(await refusalOf(late(payment("f"))), "500 idempotency_not_recorded 1");
      assert.equal(await db.charges("f"), 0);
    });

    test("500 payments through a proxy that drops 30% of replies make 500 charges", async (t) => {
      const proxy = await faults.script({ proxy: { upstream: await serve(t, guard(pay)), drop: 0.3, seed: 5 } });
      const send = createFetch({ idempotencyKey: true, maxAttempts: 20, initialDelay: 1, maxDelay: 20 });
      const before = await db.charges("%");
      const receipts = await inParallel(500, 16, async (amount) => {
        return (await send(`${proxy.url}/pay`, { method: "POST", body: JSON.stringify({ amount }) })).json();
      });
      assert.deepEqual(
        receipts.map(({ amount }) => amount),
        [...receipts.keys()],
      );
      assert.equal((await db.charges("%")) - before, 500);
      assert.ok((await proxy.requests()).length > 650);
    });

    test("keyLifetime stops a client before the server forgets its key", async (t) => {
      const [handler, clock] = [counted(pay), new VirtualClock()];
      const proxy = await faults.script({
        proxy: { upstream: await serve(t, guard(handler, { retention: "1h" })), drop: 1 },
      });
      const onRetry = ({ elapsed, wait }) => elapsed + wait >= 3.6e6 && db.age("%", "expires_at");
      const options = { idempotencyKey: true, delays: ["25m"], maxAttempts: 4, clock, onRetry };
      const reasonWith = (more) =>
        createFetch({ ...options, ...more })(proxy.url, { method: "POST", body: "{}" }).catch(
          (error) => reportOf(error).reason,
        );
      assert.deepEqual([await reasonWith({ keyLifetime: "1h" }), handler.calls], ["expired", 1]);
      assert.deepEqual(
        [await reasonWith({}), handler.calls],
        ["attempts", 3],
        "without it, the next payment is charged twice",
      );
    });

    test("if the store is down the handler does not run, the client gets 503, and the operator is told why", async (t) => {
      const told = t.mock.method(console, "error", () => {});
      await db.server?.tell("stop");
      const store = db.server ? db.store : sqliteStore(`${db.location}/no/such/folder`);
      assert.equal(await refusalOf(guard(assert.fail, { store })(payment("g"))), "503 idempotency_store_unavailable 1");
      assert.ok(told.mock.calls[0].arguments[1].cause);
    });
  });
}

test("a missing or bad key and a large body are refused before the store is touched, and a GET passes", async () => {
  const handler = idempotent((request, context) => new Response(`${request.method} ${context}`), {
    store: sqliteStore(assert.fail),
    scope,
  });
  assert.equal(await refusalOf(handler(payment())), "400 idempotency_key_missing");
  for (const key of ["", "x".repeat(256), '"open', "é"])
    assert.equal(await refusalOf(handler(payment(key))), "400 idempotency_key_invalid");
  const endless = new ReadableStream({ pull: (controller) => controller.enqueue(new Uint8Array(65_536)) });
  for (const body of ["x".repeat(2 ** 20 + 1), endless])
    assert.equal(await refusalOf(handler(payment("a", { body }))), "413 request_too_large");
  const get = new Request("http://127.0.0.1/");
  assert.equal(await (await handler(get, "context")).text(), "GET context");
  assert.throws(() => claimOf(get), /no claim/);
});

test("a scope is required and must be text, and a request that has none is refused before the work", async (t) => {
  const [store, logged] = [sqliteStore(assert.fail), t.mock.method(console, "error", () => {})];
  assert.throws(() => idempotent(pay, { store }), { option: "scope" });
  await assert.rejects(idempotent(pay, { store, scope: () => 7 })(payment("a")), /scope must be/);
  assert.equal(
    await refusalOf(idempotent(pay, { store, scope: () => null })(payment("a"))),
    "400 idempotency_scope_missing",
  );
  assert.match(logged.mock.calls[0].arguments[0], /scope-missing/);
});
