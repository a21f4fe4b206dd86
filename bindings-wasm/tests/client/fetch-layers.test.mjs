// Two of the library's own parts together, against a server that takes effect and then loses its reply.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createFetch, reportOf, retry, toResponse } from "ritenta";
import { listen } from "../services.mjs";

const quick = { initialDelay: 1, maxAttempts: 3 };
const caught = (promise) =>
  promise.then(
    () => assert.fail("it succeeded"),
    (error) => error,
  );

/** `answer` gives a status, "drop", "cut" or "hang" for each request in turn. */
async function provider(t, answer) {
  const requests = [];
  const server = createServer(async (request, response) => {
    requests.push({ key: request.headers["idempotency-key"], body: await text(request) });
    const status = answer(requests.length);
    if (status === "drop") request.socket.destroy();
    else if (status === "cut") response.writeHead(200).write("{", () => request.socket.destroy());
    else if (status !== "hang") response.writeHead(status).end("{}");
  });
  const url = `http://127.0.0.1:${await listen(t, server)}`;
  return { requests, post: (send, body = "a", init = {}) => send(url, { method: "POST", body, ...init }) };
}

const WAYS_TO_FAIL = {
  "rethrows its error": (paying) => paying,
  "throws an error of its own": (paying) => paying.catch(() => Promise.reject(new Error("no receipt"))),
  "fails in a later step that had no effect": async (paying) => {
    await paying.catch(() => {});
    throw Object.assign(new Error("connect"), { code: "ECONNREFUSED" });
  },
};
for (const [name, fail] of Object.entries(WAYS_TO_FAIL)) {
  test(`a lost POST is not sent again by an outer run that ${name}`, async (t) => {
    const [{ requests, post }, send] = [await provider(t, () => "drop"), createFetch(quick)];
    const work = async () => {
      await sleep(1);
      return fail(post(send));
    };
    const error = await caught(retry(() => retry(work, quick), quick));
    assert.deepEqual([requests.length, reportOf(error).reason], [1, "unsafe"]);
  });
}

test("nor when the outer attempt times out, or until turns the reply down", async (t) => {
  const send = createFetch(quick);
  const hanging = await provider(t, () => "hang");
  const late = await caught(retry(() => hanging.post(send), { ...quick, attemptTimeout: 300 }));
  assert.deepEqual([reportOf(late).attempts, reportOf(late).reason], [1, "unsafe"]);
  const broken = await provider(t, () => 500);
  await caught(retry(() => broken.post(send), { ...quick, until: (response) => response.ok }));
  assert.equal(broken.requests.length, 1);
});

test("an outer run goes on after a refusal, under idempotent: true, and beside another run's doubt", async (t) => {
  const send = createFetch({ maxAttempts: 1 });
  const orThrow = async (paying) => assert.ok((await paying).ok);
  const refusing = await provider(t, (count) => (count < 3 ? 429 : 200));
  const dropping = await provider(t, (count) => (count < 3 ? "drop" : 200));
  const lost = await provider(t, () => "drop");
  await Promise.all([
    retry(() => orThrow(refusing.post(send)).catch(() => Promise.reject(new Error("busy"))), quick),
    retry(() => dropping.post(send), { ...quick, idempotent: true }),
    caught(lost.post(send)),
  ]);
  assert.deepEqual(
    [refusing, dropping, lost].map(({ requests }) => requests.length),
    [3, 3, 1],
  );
});

test("the first inner run of a process is obeyed, though its outer attempt began with no scope", () => {
  const program = `import { retry } from "ritenta";
    let charges = 0;
    const charge = () => { charges++; throw new Error("lost"); };
    const work = async () => { await null; await retry(charge, { idempotent: false }).catch(() => { throw new Error("other"); }); };
    await retry(work, { initialDelay: 1 }).catch(() => console.log(charges));`;
  const options = { cwd: import.meta.dirname, encoding: "utf8" };
  assert.equal(execFileSync(process.execPath, ["--input-type=module", "--eval", program], options).trim(), "1");
});

test("an inner run whose own key would change is not repeated by the outer run", async () => {
  const keys = new Set();
  const pay = ({ idempotencyKey }) => Promise.reject(new Error(`lost ${keys.add(idempotencyKey).size}`));
  await caught(retry(() => retry(pay, quick), quick));
  assert.equal(keys.size, 1);
});

test("each request keeps its generated key across outer attempts, and equal requests get two", async (t) => {
  const [{ requests, post }, send] = [await provider(t, () => 200), createFetch({ idempotencyKey: true })];
  const work = async ({ attempt }) => {
    for (const body of attempt === 1 ? ["a", "a", "b"] : ["b", "a", "a"]) await post(send, body);
    throw new Error("a later step");
  };
  const twice = { ...quick, maxAttempts: 2 };
  await caught(retry(() => retry(work, twice), twice));
  const keysOf = (body) => new Set(requests.filter((each) => each.body === body).map(({ key }) => key)).size;
  assert.deepEqual([requests.length, keysOf("a"), keysOf("b")], [9, 2, 1]);
});

test("a poll, a new session and a new run are new work, with new keys", async (t) => {
  const [{ requests, post }, send] = [await provider(t, () => 200), createFetch({ idempotencyKey: true })];
  await caught(retry(() => post(send), { ...quick, until: () => false }));
  await retry(() => post(send));
  const session = async () => {
    await Promise.all([post(send), sleep(5)]);
    if (requests.length < 7) throw new Error("dropped");
  };
  await retry(session, { ...quick, resetAfter: 1 });
  assert.equal(new Set(requests.map(({ key }) => key)).size, 7);
});

test("toResponse invites a repeat only if the call was idempotent or had no effect", async (t) => {
  const statusFor = async (upstream, options, init) => {
    const { post } = await provider(t, (count) => upstream[count - 1] ?? upstream.at(-1));
    return toResponse(await post(createFetch({ ...quick, ...options }), "a", init).catch((error) => error)).status;
  };
  assert.equal(await statusFor([503], {}), 502);
  assert.equal(await statusFor([503], { idempotent: true }), 503);
  assert.equal(await statusFor([429], {}), 429);
  assert.equal(await statusFor(["drop", 429], { idempotencyKey: true }), 502);
  assert.equal(await statusFor(["drop", 429], {}, { headers: { "idempotency-key": "order-7" } }), 429);
  assert.equal(toResponse(new Response(null, { status: 503 })).status, 502);
});

test("a POST whose reply breaks in its body is not repeated by an outer run, unless it has a key", async (t) => {
  for (const [idempotencyKey, outcome, count] of [
    [false, "unsafe", 1],
    [true, {}, 2],
  ]) {
    const { requests, post } = await provider(t, (number) => (number === 1 ? "cut" : 200));
    const send = createFetch({ idempotencyKey });
    const ending = await retry(async () => (await post(send)).json(), quick).catch((error) => reportOf(error).reason);
    assert.deepEqual([ending, requests.length], [outcome, count]);
  }
});
