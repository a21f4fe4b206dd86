// `createFetch` over real sockets: waiting for content, hedging, costs, and what a route answers.
import assert from "node:assert/strict";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { gzipSync } from "node:zlib";
import { createFetch, Hedger, Pacer, reportOf, toMessage, toResponse } from "ritenta";
import { eventually, rejection } from "../operations.mjs";
import { listen, startFaults } from "../services.mjs";

const faults = await startFaults();
after(faults.stop);

const waiting = (options) => createFetch({ waitFor: "content", initialDelay: 1, ...options });
const isAbandoned = (script, index) => eventually(async () => (await script.requests())[index]?.abandoned);

test("the bytes of a stream pass unchanged, with one preamble", async () => {
  const whole = await (await fetch((await faults.replies({ stream: "anthropic" })).url)).text();
  const script = await faults.replies({ stream: "anthropic", fail: "error" }, { stream: "anthropic", bytewise: true });
  const response = await waiting()(script.url);
  assert.deepEqual([await response.text(), response.url], [whole, script.url]);
});

test("a body that is not a stream is fetched again when it is cut off or stalls", async () => {
  const script = await faults.replies({ fault: "cut", size: 9999 }, { fault: "stall", size: 9999 }, { size: 9999 });
  const response = await waiting({ attemptTimeout: 300, maxAttempts: 99 })(script.url);
  assert.equal((await response.text()).length, 9999);
  await isAbandoned(script, 1);
});

test("a POST whose stream fails is not sent again unless it is idempotent", async () => {
  for (const fail of ["cut", "end"]) {
    const script = await faults.replies({ stream: "chat", fail }, { stream: "chat" });
    const error = await rejection(waiting()(script.url, { method: "POST" }));
    assert.deepEqual([reportOf(error).reason, (await script.requests()).length], ["unsafe", 1], fail);
  }
});

test("the first content comes before the rest exists, and a consumer that leaves closes the socket", async () => {
  const script = await faults.replies({ stream: "chat", fail: "stall", after: 1 });
  let text = "";
  for await (const chunk of (await waiting()(script.url)).body) {
    text += Buffer.from(chunk);
    if (text.includes("Hello")) break;
  }
  await isAbandoned(script, 0);
});

test("backpressure reaches the socket", async () => {
  const script = await faults.replies({ stream: "chat", pieces: ["x".repeat(10_000)], repeat: 100_000 });
  const response = await waiting()(script.url);
  const readings = [];
  await eventually(async () => {
    readings.unshift((await script.requests())[0].sent);
    return readings[0] === readings[9];
  });
  assert.ok(readings[0] < 50e6, `${readings[0]} bytes of a gigabyte were sent`);
  await response.body.cancel();
});

test("a hedge wins at its first content, and the loser's socket is closed", async () => {
  const script = await faults.replies({ stream: "chat", fail: "stall" }, { stream: "chat" });
  const response = await waiting({ hedger: new Hedger({ after: 100 }) })(script.url);
  assert.match(await response.text(), /Hello/);
  await isAbandoned(script, 0);
});

test("a caller that cancels closes both the attempt and its hedge", async () => {
  const [script, caller] = [await faults.replies({ fault: "hang" }), new AbortController()];
  const call = rejection(createFetch({ hedger: new Hedger({ after: 1 }) })(script.url, { signal: caller.signal }));
  await eventually(async () => (await script.requests()).length === 2);
  caller.abort();
  await Promise.all([call, isAbandoned(script, 0), isAbandoned(script, 1)]);
});

test("a POST is not hedged", async () => {
  const script = await faults.replies({ delayMs: 100 });
  await createFetch({ hedger: new Hedger({ after: 1 }) })(script.url, { method: "POST" });
  assert.equal((await script.requests()).length, 1);
});

test("a cost may read the request, which is still sent whole", async () => {
  const [script, pacer] = [await faults.replies({}), new Pacer({ limits: { tokens: "9/h" } })];
  const cost = async (request) => ({ tokens: (await request.text()).length });
  const send = () =>
    createFetch({ pacer, cost, deadline: "1m" })(new Request(script.url, { method: "PUT", body: "Hello" }));
  await send();
  assert.equal((await rejection(send())).reason, "deadline");
  assert.deepEqual(
    (await script.requests()).map(({ body }) => atob(body)),
    ["Hello"],
  );
});

test("toResponse gives a status and a wait, and nothing of the upstream's body", async () => {
  for (const [reply, status, retryAfter] of [
    [{ gemini: "minute", waitMs: 90_000 }, 429, "90"],
    [{ status: 503, headers: { "retry-after": "120" }, body: "secret" }, 503, "120"],
    [{ status: 401, body: "secret" }, 502, null],
    [{ fault: "reset" }, 502, null],
    [{ fault: "hang" }, 504, null],
  ]) {
    const send = createFetch({ maxAttempts: 1, attemptTimeout: reply.fault === "hang" ? 20 : undefined });
    const answer = toResponse(await send((await faults.replies(reply)).url).catch((error) => error));
    assert.deepEqual([answer.status, answer.headers.get("retry-after")], [status, retryAfter], JSON.stringify(reply));
    assert.deepEqual(Object.keys(await answer.json()), ["status", "title"]);
  }
});

test("toMessage tells a user what happened and when to come back, and nothing of the upstream's body", async () => {
  const waitOf = (seconds) => ({ headers: { "retry-after": `${seconds}` }, body: "secret" });
  for (const [reply, message, method = "GET"] of [
    [{ status: 429, ...waitOf(90) }, "The rate limit has been reached. Try again in 90 seconds."],
    [{ status: 503, ...waitOf(601) }, "The service is unavailable. Try again in 11 minutes."],
    [{ status: 402, ...waitOf(9000) }, "The service's quota is spent. Try again in 3 hours."],
    [{ status: 500 }, "The service failed. Try again later."],
    [{ status: 500 }, "The request may have gone through. Check before you try again.", "POST"],
    [{ status: 401 }, "The service refused this app's access. Trying again will not help."],
    [{ status: 403 }, "The service refused this request. Trying again will not help."],
    [{ status: 400 }, "The service refused this request. Trying again will not help."],
    [{ status: 413 }, "The service cannot take this request. Try a shorter or a different one."],
  ]) {
    const response = await createFetch({ maxAttempts: 1 })((await faults.replies(reply)).url, { method });
    assert.equal(toMessage(response), message);
  }
  assert.equal(toMessage(new TypeError("secret")), "Something went wrong in this app.");
});

test("a 200 that is only an error is retried, and the last one is returned with its report", async () => {
  const json = { error: { code: 429, message: "Slow down." } };
  const script = await faults.replies({ json }, { json: [{ candidates: [] }, json] }, { json });
  const response = await waiting({ maxAttempts: 3 })(script.url, { method: "POST" });
  assert.deepEqual(
    [await response.json(), reportOf(response).kind, reportOf(response).attempts],
    [json, "throttled", 3],
  );
});

test("the body of a redirect is no answer, whatever it holds", async () => {
  const json = { error: { code: 302, message: "Unknown Error.", status: "UNKNOWN" } };
  const script = await faults.replies({ status: 302, headers: { location: "/file" }, json });
  const response = await waiting()(script.url, { redirect: "manual" });
  assert.deepEqual([await response.json(), reportOf(response), (await script.requests()).length], [json, undefined, 1]);
});

test("a whole answer with a malformed function call is asked for again once", async () => {
  const json = { candidates: [{ finishReason: "MALFORMED_FUNCTION_CALL" }] };
  const script = await faults.replies({ json });
  assert.deepEqual([await (await waiting()(script.url)).json(), (await script.requests()).length], [json, 2]);
});

test("compressed JSON that is cut short is fetched again", async (t) => {
  const [rows, lengths] = [Array.from({ length: 999 }, (_, row) => row), [500, undefined]];
  const headers = { "content-type": "application/json", "content-encoding": "gzip" };
  const server = createServer((_, out) =>
    out.writeHead(200, headers).end(gzipSync(JSON.stringify(rows)).subarray(0, lengths.shift())),
  );
  assert.deepEqual(await (await waiting()(`http://127.0.0.1:${await listen(t, server)}`)).json(), rows);
});

for (const stream of ["chat", "ollama"]) {
  test(`${stream} with no Content-Type is known as a stream`, async () => {
    const reply = { stream, headers: { "content-type": "" } };
    const script = await faults.replies({ ...reply, fail: "error" }, { ...reply, fail: "stall", after: 1 });
    const reader = (await waiting()(script.url)).body.getReader();
    assert.match(`${Buffer.from((await reader.read()).value)}`, /Hello/);
    await reader.cancel();
    await isAbandoned(script, 1);
  });
}

test("with checkEnd off a stream may end anywhere", async () => {
  const script = await faults.replies({ stream: "chat", fail: "end", after: 1 });
  assert.match(await (await waiting({ checkEnd: false })(script.url)).text(), /Hello/);
});

test("a time limit ends a body that stalls or trickles after its headers, and leaves a stream alone", async () => {
  for (const [reply, options] of [
    [{ fault: "stall" }, { attemptTimeout: 500, maxAttempts: 99 }],
    [{ fault: "stall" }, { deadline: 1000 }],
    [{ trickleMs: 500, size: 100 }, { deadline: 1000 }],
  ]) {
    const script = await faults.replies(reply);
    assert.equal((await rejection((await createFetch(options)(script.url)).text())).name, "TimeoutError");
    await isAbandoned(script, 0);
  }
  const slow = await faults.replies({ stream: "chat", firstMs: 1200 });
  assert.match(await (await createFetch({ deadline: 1000 })(slow.url)).text(), /\[DONE]/);
});

test("a time limit ends keep-alive comments that go on past the limit of a preamble", async (t) => {
  const server = createServer((_, out) => {
    out.writeHead(200, { "content-type": "text/event-stream" }).write(": waiting\n\n".repeat(100_000));
    const timer = setInterval(() => out.write(": waiting\n\n"), 10);
    out.on("close", () => clearInterval(timer));
  });
  const url = `http://127.0.0.1:${await listen(t, server)}`;
  const error = await rejection(waiting({ deadline: 1500 })(url).then((response) => response.text()));
  assert.equal(error.name, "TimeoutError");
});

for (const waitFor of ["headers", "content"]) {
  test(`under waitFor ${waitFor}, an event stream holds its place until it ends`, async () => {
    const [script, pacer] = [
      await faults.replies({ stream: "chat", fail: "stall", after: 1 }),
      new Pacer({ concurrency: 1 }),
    ];
    const send = createFetch({ pacer, waitFor });
    const [first, second] = [await send(script.url), send(script.url)];
    await eventually(() => pacer.waiting === 1);
    await first.body.cancel();
    await (await second).body.cancel();
  });

  test(`under waitFor ${waitFor}, a stream that nobody reads gives its place back, and can still be read`, async () => {
    const send = createFetch({ pacer: new Pacer({ concurrency: 1 }), waitFor, idleTimeout: 500 });
    const { url } = await faults.replies({ stream: "chat" });
    for (const response of [await send(url), await send(url)]) assert.match(await response.text(), /\[DONE]/);
  });
}
