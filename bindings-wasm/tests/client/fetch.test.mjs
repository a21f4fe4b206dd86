import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { createServer as createSocketServer } from "node:net";
import { Readable } from "node:stream";
import { after, test } from "node:test";
import { createFetch, reportOf, retry } from "ritenta";
import { VirtualClock } from "ritenta/testing";
import * as undici from "undici";
import { rejection } from "../operations.mjs";
import { listen, startFaults } from "../services.mjs";

const faults = await startFaults();
after(faults.stop);

const quick = { initialDelay: 1 };
const send = createFetch(quick);
const post = { method: "POST", body: "amount=5" };
const bodiesOf = async (script) => (await script.requests()).map(({ body }) => atob(body));
const summary = (value) => `${reportOf(value).reason} ${reportOf(value).kind} ${reportOf(value).attempts}`;

test("a Gemini call survives a 429 and a 503, and sends nothing early", async () => {
  const script = await faults.replies({ gemini: "minute", waitMs: 150 }, { gemini: "overloaded" }, { gemini: "ok" });
  const response = await send(script.url, post);
  assert.ok((await response.json()).candidates);
  assert.equal(reportOf(response), undefined);
  assert.deepEqual(
    (await script.requests()).map(({ status, early }) => [status, early]),
    [
      [429, false],
      [503, false],
      [200, false],
    ],
  );
});

test("a daily quota and a bad key get one request, and the response is still readable", async () => {
  for (const [gemini, expected] of [
    ["daily", "quota quota 1"],
    ["bad-key", "permanent permanent 1"],
  ]) {
    const response = await send((await faults.replies({ gemini })).url, post);
    assert.equal(summary(response), expected);
    assert.ok((await response.json()).error.message);
  }
});

const BODIES = {
  text: (url) => [url, post],
  bytes: (url) => [new URL(url), { method: "POST", body: new TextEncoder().encode("xamount=5").subarray(1) }],
  "a Blob": (url) => [url, { method: "POST", body: new Blob(["amount=5"]) }],
  URLSearchParams: (url) => [url, { method: "POST", body: new URLSearchParams({ amount: 5 }) }],
  "a Request": (url) => [new Request(url, post)],
  "a Request and an init": (url) => [new Request(url, post), { method: "PUT", headers: { "x-a": "b" } }],
  "an init's body over a Request's": (url) => [new Request(url, { ...post, body: "other" }), { body: "amount=5" }],
};

for (const [name, make] of Object.entries(BODIES)) {
  test(`${name}: every attempt is what fetch alone would send`, async () => {
    const script = await faults.replies({}, { gemini: "overloaded", times: 2 }, {});
    await (await fetch(...make(script.url))).text();
    assert.equal((await send(...make(script.url))).status, 200);
    const [plain, ...attempts] = (await script.requests()).map(({ method, headers, body }) => ({
      method,
      headers,
      body,
    }));
    assert.equal(atob(plain.body), "amount=5");
    assert.deepEqual(attempts, [plain, plain, plain]);
  });
}

test("a Request may serve as the init", async () => {
  const script = await faults.replies({});
  await send(script.url, new Request(faults.dead, { ...post, headers: { "x-a": "b" } }));
  const [{ method, headers, body }] = await script.requests();
  assert.deepEqual([method, headers["x-a"], atob(body)], ["POST", "b", "amount=5"]);
});

test("what the caller changes after the call reaches no retry", async () => {
  const script = await faults.replies({ gemini: "overloaded" }, {});
  const [url, init] = [
    new URL(`${script.url}/first`),
    { method: "POST", headers: { "x-a": "1" }, body: Buffer.from("one") },
  ];
  const response = send(url, init);
  url.pathname += "-changed";
  init.headers["x-a"] = "2";
  init.body.write("two");
  await response;
  const sent = (await script.requests()).map(({ path, headers, body }) => [path, headers["x-a"], atob(body)]);
  assert.deepEqual(sent, Array(2).fill(["/first", "1", "one"]));
});

test("a form has the same content on every attempt, and with a key the same bytes", async () => {
  for (const idempotencyKey of [false, true]) {
    const [script, body] = [await faults.replies({ gemini: "overloaded" }, {}), new FormData()];
    body.append("file", new Blob(["content"]), "a.txt");
    await createFetch({ ...quick, idempotencyKey })(script.url, { method: "POST", body });
    const requests = await script.requests();
    for (const { headers, body } of requests) {
      const file = (await new Response(atob(body), { headers }).formData()).get("file");
      assert.deepEqual([file.name, await file.text()], ["a.txt", "content"]);
    }
    assert.equal(requests[0].body === requests[1].body, idempotencyKey);
  }
});

test("a stream or a generator is sent once, and its failure keeps its kind", async () => {
  const init = (body) => ({ method: "PUT", body, duplex: "half" });
  const generate = async function* () {
    yield Buffer.from("amount=5");
  };
  for (const make of [
    (url) => [url, init(new Blob(["amount=5"]).stream())],
    (url) => [url, init(generate())],
    (url) => [url, init(Readable.from(generate()))],
    (url) => [new Request(url, init(new Blob(["amount=5"]).stream()))],
  ]) {
    const script = await faults.replies({ status: 429 }, {});
    assert.equal(summary(await send(...make(script.url))), "attempts throttled 1");
    assert.deepEqual(await bodiesOf(script), ["amount=5"]);
  }
});

test("a Request's stream is not buffered", async (t) => {
  let upload;
  const body = new ReadableStream({
    start(controller) {
      upload = controller;
      upload.enqueue(Buffer.from("first"));
    },
  });
  const server = createServer((request, response) =>
    request.once("data", () => upload.close()).on("end", () => response.end()),
  );
  const url = `http://127.0.0.1:${await listen(t, server)}`;
  assert.equal((await send(new Request(url, { method: "POST", body, duplex: "half" }))).status, 200);
});

test("a pool of one connection gets through 429, 429 and 200, however large the discarded bodies", async (t) => {
  const dispatcher = new undici.Agent({ connections: 1 });
  t.after(() => dispatcher.destroy());
  for (const [status, size] of [
    [429, 10],
    [429, 5e6],
    [408, 5e6],
  ]) {
    const script = await faults.replies({ status, size, times: 2 }, {});
    assert.equal(await (await createFetch({ ...quick, fetch: undici.fetch })(script.url, { dispatcher })).text(), "ok");
  }
});

test("an error body that is huge or trickles is not waited for, and the last one is still whole", async (t) => {
  const huge = await createFetch({ ...quick, maxAttempts: 2 })((await faults.replies({ status: 503, size: 5e6 })).url);
  assert.equal((await huge.text()).length, 5e6);

  let finish;
  const server = createServer((_, response) => {
    response.writeHead(503).write("begun");
    finish = () => response.end(" and ended");
  });
  const slow = await createFetch({ maxAttempts: 1 })(`http://127.0.0.1:${await listen(t, server)}`);
  finish();
  assert.equal(await slow.text(), "begun and ended");
});

test("an error body that is cut off leaves the status and headers to count", async () => {
  const script = await faults.replies({ gemini: "daily", fault: "cut" }, {});
  assert.equal((await send(script.url)).status, 200);
});

test("a response is still readable when the run stops after the wait for it", async () => {
  const clock = Object.assign(new VirtualClock(), { sleep: async () => clock.advance(60_000) });
  const response = await createFetch({ deadline: "50s", clock })(
    (await faults.replies({ status: 425, body: "late" })).url,
  );
  assert.deepEqual([summary(response), await response.text()], ["deadline refused 1", "late"]);
});

test("a 200 that streams is handed over unread: the attempt timeout ends at the headers, the caller's signal does not", async (t) => {
  const server = createServer((_, response) => response.write("begun"));
  const url = `http://127.0.0.1:${await listen(t, server)}`;
  const controller = new AbortController();
  const response = await createFetch({ ...quick, attemptTimeout: 300 })(url, { signal: controller.signal });
  assert.equal(response.bodyUsed, false);
  const reading = rejection(response.text());
  setTimeout(() => controller.abort(new Error("enough")), 400);
  assert.notEqual((await reading).name, "TimeoutError");
  assert.ok(controller.signal.aborted);
});

test("a request that hangs times out and is retried, and one that is aborted is not", async () => {
  const script = await faults.replies({ fault: "hang" }, {});
  assert.equal((await createFetch({ ...quick, attemptTimeout: 500 })(script.url)).status, 200);
  const [{ url }, reason] = [await faults.replies({ status: 503, trickleMs: 5000 }), new Error("enough")];
  for (const abort of [
    (signal) => send(url, { signal }),
    (signal) => send(new Request(url, { signal })),
    (signal) => createFetch({ signal })(url),
  ]) {
    const controller = new AbortController();
    setTimeout(() => controller.abort(reason), 50);
    assert.equal(await rejection(abort(controller.signal)), reason);
  }
});

test("a payment whose reply is lost is not resent without a key, and is with the same key", async () => {
  for (const lost of [{ fault: "reset" }, { fault: "close" }, { fault: "garbage" }, { status: 502 }]) {
    const bare = await faults.replies(lost, {});
    assert.equal(summary(await send(bare.url, post).catch((error) => error)), "unsafe unknown 1");
    const keyed = await faults.replies(lost, {});
    assert.equal((await createFetch({ ...quick, idempotencyKey: true })(keyed.url, post)).status, 200);
    const [first, second] = (await keyed.requests()).map(({ headers }) => headers["idempotency-key"]);
    assert.match(first, /^[0-9a-f-]{36}$/);
    assert.equal(second, first);
  }
});

test("the caller's key is kept and makes a POST idempotent, and a GET is given none", async () => {
  const keyed = createFetch({ ...quick, idempotencyKey: true });
  const script = await faults.replies({ fault: "reset" }, {});
  await send(script.url, { ...post, headers: [["Idempotency-Key", "mine"]] });
  await keyed(new Request(script.url, { ...post, headers: { "Idempotency-Key": "also mine" } }));
  await keyed(script.url);
  assert.deepEqual(
    (await script.requests()).map(({ headers }) => headers["idempotency-key"]),
    ["mine", "mine", "also mine", undefined],
  );
});

test("a POST is resent when refused, but not once it was accepted and redirected", async () => {
  assert.equal(summary(await rejection(send(faults.dead, post))), "attempts refused 5");
  const busy = await faults.replies({ gemini: "overloaded" });
  for (const location of [faults.dead, busy.url]) {
    const script = await faults.replies({ status: 303, headers: { location } });
    assert.equal(summary(await send(script.url, post).catch((error) => error)), "attempts unknown 5");
    assert.equal((await script.requests()).length, 1);
    assert.equal(summary(await send(script.url).catch((error) => error)), "attempts refused 5");
  }
});

test("the GET that follows a POST's 303 is retried alone, and the POST that follows a 307 is not", async () => {
  for (const [status, outcome, methods] of [
    [303, 200, ["GET", "GET"]],
    [307, 429, ["POST"]],
  ]) {
    const result = await faults.replies({ status: 429 }, {});
    const script = await faults.replies({ status, headers: { location: result.url } });
    assert.equal((await send(script.url, post)).status, outcome);
    assert.deepEqual(
      [(await script.requests()).length, (await result.requests()).map(({ method }) => method)],
      [1, methods],
    );
  }
});

test("an outer run that is not idempotent does not resend a redirected POST either", async () => {
  const script = await faults.replies({ status: 303, headers: { location: faults.dead } });
  const error = await rejection(retry(() => send(script.url, post), { ...quick, idempotent: false }));
  assert.deepEqual([summary(error), (await script.requests()).length], ["unsafe unknown 1", 1]);
});

test("where redirects cannot be watched, a refusal proves nothing about a POST", async () => {
  assert.equal(summary(await rejection(send(faults.dead, { ...post, integrity: "sha256-AAAA" }))), "unsafe unknown 1");
});

test("a redirected POST arrives as it would from fetch alone", async (t) => {
  const arrivals = [];
  const server = createServer(async (request, response) => {
    const [, status, location] = request.url.match(/^\/(\d+)\?(.*)/) ?? [];
    if (status) return response.writeHead(Number(status), { location }).end("moved");
    arrivals.push([request.method, request.url, request.headers, Buffer.concat(await request.toArray())]);
    response.end();
  });
  const elsewhere = createServer((...exchange) => server.emit("request", ...exchange));
  const [port, otherPort] = [await listen(t, server), await listen(t, elsewhere)];
  const init = { ...post, headers: { authorization: "secret", cookie: "a=b", "x-kept": "yes" } };
  for (const status of [301, 302, 303, 307, 308]) {
    for (const location of ["/near", `http://127.0.0.1:${otherPort}/far`]) {
      const url = `http://127.0.0.1:${port}/${status}?${location}`;
      const [plain, ...ours] = [await fetch(url, init), await send(url, init), await send(new Request(url, init))];
      const [expected, ...got] = arrivals.splice(0);
      assert.deepEqual(got, [expected, expected]);
      for (const response of ours) assert.deepEqual([response.url, response.redirected], [plain.url, true]);
      assert.equal((await send(url, { ...init, redirect: "manual" })).status, status);
    }
  }
});

test("a bad certificate gets one attempt, and a dropped handshake is retried even for a POST", async (t) => {
  const subject = ["-subj", "/CN=test", "-keyout", "-"];
  const pem = execFileSync("openssl", ["req", "-x509", "-newkey", "ed25519", "-nodes", ...subject], { stdio: "pipe" });
  const secure = await listen(t, createSecureServer({ key: pem, cert: pem }));
  assert.equal(summary(await rejection(send(`https://127.0.0.1:${secure}`))), "permanent permanent 1");
  const dropping = await listen(
    t,
    createSocketServer((socket) => socket.once("data", () => socket.end())),
  );
  assert.equal(summary(await rejection(send(`https://127.0.0.1:${dropping}`, post))), "attempts refused 5");
});

test("a mistake in the request rejects after one attempt", async () => {
  const used = new Request(faults.dead, post);
  await used.text();
  for (const request of [
    ["not a url"],
    [faults.dead, { body: "on a GET" }],
    [faults.dead, { headers: { a: "\n\0" } }],
    [used],
  ]) {
    const error = await rejection(send(...request));
    const kind = request[0] === used ? "unknown" : "permanent";
    assert.deepEqual([error.name, summary(error)], ["TypeError", `permanent ${kind} 1`]);
  }
});

test("a global fetch patched after createFetch is the one called, and it may be made the global one", async (t) => {
  const [{ url }, global] = [await faults.replies({ status: 503 }, {}), createFetch(quick)];
  t.mock.method(globalThis, "fetch", async () => new Response("patched"));
  assert.equal(await (await send(url)).text(), "patched");
  globalThis.fetch = global;
  assert.equal(await (await fetch(url)).text(), "ok");
});

test("`on` and `until` may read a response that the caller then reads too", async () => {
  const script = await faults.replies(
    { status: 404, body: "soon" },
    { json: { done: false } },
    { json: { done: true } },
  );
  const on = async (response) => (await response.text()) === "soon";
  const poll = createFetch({ ...quick, on, until: async (response) => (await response.json()).done });
  assert.deepEqual(await (await poll(script.url)).json(), { done: true });
  const pending = await poll((await faults.replies({ json: { done: false } })).url);
  assert.deepEqual([summary(pending), await pending.json()], ["attempts refused 5", { done: false }]);
});

test("`fallback` is given the last response or error", async () => {
  const cached = createFetch({ maxAttempts: 1, fallback: (last) => new Response(last.status ?? last.name) });
  assert.equal(await (await cached((await faults.replies({ status: 500 })).url)).text(), "500");
  assert.equal(await (await cached(faults.dead)).text(), "TypeError");
});

test("a Request's own dispatcher carries its retries and its redirects", async (t) => {
  const paths = [];
  const dispatcher = new undici.Agent().compose(
    (next) => (request, handler) => paths.push(request.path) && next(request, handler),
  );
  t.after(() => dispatcher.destroy());
  const last = await faults.replies({});
  const script = await faults.replies({ status: 429 }, { status: 303, headers: { location: last.url } });
  const request = new undici.Request(script.url, { method: "POST", body: "a", dispatcher });
  const response = await createFetch({ fetch: undici.fetch, initialDelay: 1 })(request);
  assert.deepEqual([paths.length, response.clone().redirected], [3, true]);
});

test("a redirected POST keeps to its mode, and to the redirect's Referrer-Policy", async (t) => {
  const away = `http://127.0.0.1:${await listen(t, createServer(assert.fail))}`;
  const leaving = await faults.replies({ status: 307, headers: { location: away } });
  await assert.rejects(createFetch()(leaving.url, { method: "POST", mode: "same-origin" }), /same-origin/);
  const last = await faults.replies({});
  const script = await faults.replies({ status: 307, headers: { location: last.url, "referrer-policy": "origin" } });
  await createFetch()(script.url, { method: "POST", referrer: script.url });
  const referrers = [...(await script.requests()), ...(await last.requests())].map(({ headers }) => headers.referer);
  assert.deepEqual(referrers, [script.url, `${new URL(script.url).origin}/`]);
});
