// The receiver in Express, Fastify and Hono, before and after their body parsers.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import * as http2 from "node:http2";
import { connect } from "node:net";
import { after, describe, test } from "node:test";
import multipart from "@fastify/multipart";
import { getRequestListener } from "@hono/node-server";
import connectTimeout from "connect-timeout";
import express from "express";
import fastify from "fastify";
import { Hono } from "hono";
import { timeout } from "hono/timeout";
import multer from "multer";
import onHeaders from "on-headers";
import pg from "pg";
import { createFetch } from "ritenta";
import { claimOf, idempotentExpress, idempotentFastify, idempotentHono, postgresStore } from "ritenta/idempotency";
import { counted, never } from "../../../bindings-wasm/tests/operations.mjs";
import { listen, startFaults, startService } from "./verdicts.mjs";

const [postgres, faults] = await Promise.all([startService("postgres"), startFaults()]);
const pool = new pg.Pool({ connectionString: postgres.url });
await pool.query("CREATE TABLE charges (key text)");
after(() => pool.end().then(() => Promise.all([postgres.stop(), faults.stop()])));
const store = postgresStore(pool);

const viaExpress = (pay) => async (request, response) => {
  const { status, json } = await pay(claimOf(request), request.body);
  response.status(status).json(json);
};
const viaHono = (pay) => async (c) => {
  const { status, json } = await pay(claimOf(c), await c.req.json());
  return c.json(json, status);
};
const quietExpress = () => express().set("env", "test");
const quietHono = () => new Hono().onError((_error, c) => c.text("threw", 500));

/** Each makes a listener of node:http from the receiver's options and a function that pays. */
const APPS = {
  "Express, after its parser": (options, pay) =>
    quietExpress().post("/pay", express.json(), idempotentExpress(viaExpress(pay), options)),
  "Express, before its parser": (options, pay) =>
    quietExpress().use(idempotentExpress(express.Router().post("/pay", express.json(), viaExpress(pay)), options)),
  async Fastify(options, pay) {
    const app = fastify().register(idempotentFastify(options));
    await app.post("/pay", async (request, reply) => {
      const { status, json } = await pay(claimOf(request), request.body);
      return reply.code(status).send(json);
    });
    await app.ready();
    return app.routing;
  },
  "Hono, before the body is read": (options, pay) =>
    getRequestListener(quietHono().post("/pay", idempotentHono(options), viaHono(pay)).fetch),
  "Hono, after a validator": (options, pay) =>
    getRequestListener(
      quietHono().post("/pay", (c, next) => c.req.json().then(next), idempotentHono(options), viaHono(pay)).fetch,
    ),
};

for (const [name, makeApp] of Object.entries(APPS)) {
  describe(name, () => {
    /** `statuses` are those of the first runs, where `null` is a throw. */
    async function open(t, statuses = [], terms = {}) {
      const scope = crypto.randomUUID();
      const pay = async (claim, json) => {
        await (await claim.transaction()).query("INSERT INTO charges VALUES ($1)", [scope]);
        const [status = 201] = statuses.splice(0, 1);
        if (status === null) throw new Error("the handler's own");
        return { status, json };
      };
      const origin = `http://127.0.0.1:${await listen(t, createServer(await makeApp({ store, scope: () => scope, ...terms }, pay)))}`;
      const request = (cents, key) => ({
        method: "POST",
        headers: { "content-type": "application/json", ...(key && { "idempotency-key": key }) },
        body: JSON.stringify({ cents }),
      });
      const post = (cents = 5, key = "k") => fetch(`${origin}/pay`, request(cents, key));
      const charges = async () => (await pool.query("SELECT FROM charges WHERE key = $1", [scope])).rowCount;
      return { origin, request, post, charges };
    }

    test("a reply is replayed, and another body or a missing key is refused", async (t) => {
      const { post, charges } = await open(t);
      const [first, again] = [await post(), await post()];
      for (const reply of [first, again]) {
        assert.deepEqual([reply.status, await reply.json()], [201, { cents: 5 }]);
        assert.match(reply.headers.get("content-type"), /json/);
      }
      assert.deepEqual(
        [first, again].map(({ headers }) => headers.get("idempotent-replayed")),
        [null, "true"],
      );
      assert.deepEqual([(await post(6)).status, (await post(5, "")).status, await charges()], [422, 400, 1]);
    });

    test("repeatable work runs again after a throw or a 503, and a 500 that is meant is stored", async (t) => {
      const { post, charges } = await open(t, [null, 503, 500], { atMostOnce: false });
      const seen = [];
      for (let turn = 0; turn < 4; turn++) seen.push(`${(await post()).status} ${await charges()}`);
      assert.deepEqual(seen, ["500 0", "503 0", "500 1", "500 1"]);
    });

    test("a relayed 503 is recorded", async (t) => {
      const { post, charges } = await open(t, [503]);
      assert.deepEqual([(await post()).status, (await post()).status, await charges()], [503, 503, 1]);
    });

    test("a throw leaves the outcome unknown", async (t) => {
      t.mock.method(console, "error", () => {});
      const { post } = await open(t, [null]);
      await post();
      assert.equal((await (await post()).json()).code, "idempotency_outcome_unknown");
    });

    test("50 payments through a proxy that drops 30% of replies make 50 charges", async (t) => {
      const { origin, request, charges } = await open(t);
      const { url } = await faults.script({ proxy: { upstream: origin, drop: 0.3, seed: 1 } });
      const pay = createFetch({ idempotencyKey: true, maxAttempts: 50, delays: [1] });
      const replies = await Promise.all(Array.from({ length: 50 }, (_, cents) => pay(`${url}/pay`, request(cents))));
      assert.deepEqual([new Set(replies.map(({ status }) => status)), await charges()], [new Set([201]), 50]);
    });
  });
}

/** Each answers after 50 ms for a handler that is still at work. */
const IMPATIENT = {
  "Express, around the receiver": (options, work) =>
    quietExpress().post("/", connectTimeout(50), idempotentExpress(work, options)),
  "Express, inside the receiver": (options, work) =>
    quietExpress().use(idempotentExpress(express.Router().post("/", connectTimeout(50), work), options)),
  async Fastify(options, work) {
    const app = fastify().register(idempotentFastify(options));
    await app.post("/", { handlerTimeout: 50 }, work).ready();
    return app.routing;
  },
  Hono: (options, work) => getRequestListener(quietHono().post("/", idempotentHono(options), timeout(50), work).fetch),
};

for (const [name, makeApp] of Object.entries(IMPATIENT)) {
  test(`${name}: a timeout that answers for the handler does not free its key`, async (t) => {
    t.mock.method(console, "error", () => {});
    const work = counted(never);
    const port = await listen(t, createServer(await makeApp({ store, scope: () => name }, work)));
    const post = (key) => fetch(`http://127.0.0.1:${port}`, { method: "POST", headers: { "idempotency-key": key } });
    // On a slow machine the timeout can come before the work has begun, so keys are tried until it has.
    let key = 0;
    while (work.calls === 0) assert.ok((await post(++key)).status >= 500);
    const calls = work.calls;
    while ((await post(key)).status !== 410) assert.equal(work.calls, calls);
  });
}

const ownScope = () => {
  const scope = crypto.randomUUID();
  return { store, scope: () => scope };
};

async function serveFastify(t, app) {
  t.after(() => app.close());
  return app.listen({ host: "127.0.0.1", port: 0 });
}

const serveExpress = async (t, app) => `http://127.0.0.1:${await listen(t, createServer(app))}`;
const postTo = (url, body) => fetch(url, { method: "POST", headers: { "idempotency-key": "k" }, body });

const withMultipart = (attachFieldsToBody) => async (t) => {
  const app = fastify().register(multipart, { attachFieldsToBody }).register(idempotentFastify(ownScope()));
  await app.post("/", (_request, reply) => reply.code(201).send());
  return serveFastify(t, app);
};
const UPLOADS = {
  multer: (t) =>
    serveExpress(
      t,
      express().post(
        "/",
        multer().single("bill"),
        idempotentExpress((_request, response) => response.sendStatus(201), ownScope()),
      ),
    ),
  "Fastify's multipart": withMultipart(true),
  "Fastify's multipart, as values": withMultipart("keyValues"),
  "Fastify's multipart, left to the handler": withMultipart(false),
};

for (const [name, serve] of Object.entries(UPLOADS)) {
  test(`an upload is known by its file and its fields, with ${name}`, async (t) => {
    const [url, statuses] = [await serve(t), []];
    for (const [text, note] of ["5a", "5a", "6a", "5b"]) {
      const body = new FormData();
      body.set("note", note);
      body.set("bill", new Blob([text]), "a.txt");
      statuses.push((await postTo(url, body)).status);
    }
    assert.deepEqual(statuses, [201, 201, 422, 422]);
  });
}

test("Fastify: a hijacked reply is recorded", async (t) => {
  const handler = counted(async (_request, reply) => {
    reply.hijack();
    reply.raw.writeHead(201, { "x-receipt": "7" }).write("pa");
    setImmediate(() => reply.raw.end("id"));
  });
  const app = fastify().register(idempotentFastify(ownScope()));
  await app.post("/", handler);
  const url = await serveFastify(t, app);
  for (const _ of [1, 2]) {
    const reply = await postTo(url);
    assert.deepEqual([reply.status, reply.headers.get("x-receipt"), await reply.text()], [201, "7", "paid"]);
  }
  assert.equal(handler.calls, 1);
});

test("an HTTP/2 body with no Content-Length is part of the request, and still reaches the handler", async (t) => {
  const echo = async (request, response) => response.end((await request.toArray()).join(""));
  const guarded = idempotentExpress(echo, ownScope());
  const server = http2.createServer((request, response) => guarded(request, response, assert.ifError));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const session = http2.connect(`http://127.0.0.1:${server.address().port}`);
  t.after(() => session.close(() => server.close()));
  const post = async (key, ...pieces) => {
    const stream = session.request({ ":method": "POST", "idempotency-key": key });
    for (const piece of pieces) await new Promise((sent) => stream.write(piece, sent));
    const [head] = await once(stream.end(), "response");
    return `${head[":status"]} ${(await stream.toArray()).join("")}`;
  };
  assert.deepEqual(
    [await post("k", "pay ", "5"), await post("k", "pay 5"), await post("empty")],
    ["200 pay 5", "200 pay 5", "200 "],
  );
  assert.match(await post("k", "pay 6"), /^422/);
});

test("Express: a writeHead hook inside a guarded router runs, and its headers are recorded but for its cookie", async (t) => {
  const session = (_request, response, next) => {
    onHeaders(response, () => response.set({ "set-cookie": "session=1", "x-took": "5ms" }));
    next();
  };
  const router = express.Router().post("/", session, (_request, response) => response.json({}));
  const url = await serveExpress(t, express().use(idempotentExpress(router, ownScope())));
  const seen = [await postTo(url), await postTo(url)].map(({ headers }) => [
    headers.get("set-cookie"),
    headers.get("x-took"),
  ]);
  assert.deepEqual(seen, [
    ["session=1", "5ms"],
    [null, "5ms"],
  ]);
});

test("Express: an abandoned upload is no error of the application", async (t) => {
  const [work, onError] = [counted(never), t.mock.fn()];
  const server = createServer(
    express().use(idempotentExpress(work, ownScope()), (error, _request, _response, _next) => onError(error)),
  );
  const socket = connect(await listen(t, server), "127.0.0.1");
  socket.write("POST / HTTP/1.1\r\nHost: shop\r\nIdempotency-Key: k\r\nContent-Length: 9\r\n\r\nhalf");
  const [request] = await once(server, "request");
  await new Promise((closed) => request.on("close", () => setImmediate(closed)) && socket.destroy());
  assert.deepEqual([work.calls, onError.mock.callCount()], [0, 0]);
});
