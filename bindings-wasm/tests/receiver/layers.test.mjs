// `once` and the receiver, each put together with another of the package's parts, while one reply is lost.
import assert from "node:assert/strict";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { createFetch, retry, toResponse } from "ritenta";
import { claimOf, idempotent, once } from "ritenta/idempotency";
import { listen } from "../services.mjs";
import { startDatabase } from "./stores.mjs";

const { store, stop } = await startDatabase("SQLite");
after(stop);

const quick = { initialDelay: 1 };
const post = (send, url, key) => send(url, { method: "POST", headers: key ? { "idempotency-key": key } : {} });
const guarded = (handler) => idempotent(handler, { store, scope: () => "ann" });

/** Serves a handler. Its first reply is lost if `fate` is "lost", and replaced if that is a status. */
async function serve(t, handler, fate) {
  let requests = 0;
  const server = createServer(async ({ method, headers, socket }, outgoing) => {
    const request = new Request("http://127.0.0.1/", { method, headers });
    const response = await Promise.resolve(handler(request)).catch(() => new Response(null, { status: 500 }));
    if (++requests > 1 || !fate) outgoing.writeHead(response.status, [...response.headers]).end(await response.text());
    else if (fate === "lost") socket.destroy();
    else outgoing.writeHead(fate).end();
  });
  return `http://127.0.0.1:${await listen(t, server)}`;
}

/** Each is a route that pays through a provider which knows nothing of keys. */
const ROUTES = {
  "the receiver": (provider) => guarded(() => post(fetch, provider)),
  "the receiver around an adapter": (provider) => guarded(() => post(createFetch(quick), provider)),
  "the receiver around retry": (provider) =>
    guarded(() => retry(() => post(fetch, provider), { ...quick, idempotent: false })),
  "the receiver around toResponse": (provider) =>
    guarded(() =>
      post(createFetch(quick), provider).then((reply) => (reply.ok ? reply : toResponse(reply)), toResponse),
    ),
  "the receiver around once": (provider) =>
    guarded(async (request) => Response.json(await once(store, claimOf(request).key, () => statusOf(provider)))),
  "once around an adapter": (provider) => async (request) =>
    Response.json(await once(store, keyOf(request), () => statusOf(provider, createFetch(quick)))),
  "retry around once": (provider) => async (request) =>
    Response.json(await retry(() => once(store, keyOf(request), () => statusOf(provider)), quick)),
  "toResponse around once": (provider) => (request) =>
    once(store, keyOf(request), () => statusOf(provider)).then(Response.json, toResponse),
};
const keyOf = (request) => request.headers.get("idempotency-key");
const statusOf = async (provider, send = fetch) => (await post(send, provider)).status;

const CLIENTS = {
  "an adapter": (url) => post(createFetch({ ...quick, idempotencyKey: true }), url),
  "retry around an adapter": (url) =>
    retry(() => post(createFetch({ maxAttempts: 1, idempotencyKey: true }), url), quick),
};
/** What becomes of the provider's first reply, and of the route's. */
const FATES = [["lost"], [503], [undefined, "lost"], ["lost", "lost"], [503, "lost"]];

for (const [route, makeRoute] of Object.entries(ROUTES)) {
  for (const [client, pay] of Object.entries(CLIENTS)) {
    test(`${client}, calling ${route}, charges once wherever a reply is lost`, async (t) => {
      t.mock.method(console, "error", () => {});
      for (const [providerFate, routeFate] of FATES) {
        let charges = 0;
        const provider = await serve(t, () => new Response(`${++charges}`), providerFate);
        const { status } = await pay(await serve(t, makeRoute(provider), routeFate)).catch((error) => error);
        assert.equal(charges, 1, `${providerFate} and ${routeFate}`);
        if (providerFate === undefined) assert.equal(status, 200);
      }
    });
  }
}
