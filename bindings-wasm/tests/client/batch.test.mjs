import assert from "node:assert/strict";
import { test } from "node:test";
import { Breaker, Budget, createFetch, Pacer, PolicyError, retry, retryEach, Targets } from "ritenta";
import { VirtualClock } from "ritenta/testing";
import { counted, errorWith, gate, never, recordingLogger, rejection } from "../operations.mjs";

const MINUTE = 60_000;
const rows = (count) => Array.from({ length: count }, (_, row) => row);
const refusal = () => errorWith({ code: "ECONNREFUSED", syscall: "connect" });
const reply = (status, headers = {}) => errorWith({ status, headers });

async function all(batch, into = []) {
  for await (const result of batch) into.push(result);
  return into;
}

const failedOf = (results) => results.filter(({ ok }) => !ok).map(({ item }) => item);

/** Takes a second for a row, and fails at once if `fault` gives an error. */
const service = (clock, fault = () => {}) =>
  counted(async (row, attempt) => {
    const error = fault(row, clock.now(), attempt);
    if (error) throw error;
    await clock.sleep(1000, attempt.signal);
    return row * 2;
  });

const during = (error) => (_, now) => now >= MINUTE && now < 11 * MINUTE && error();

test("results come in order, from a source that is read lazily, with at most `concurrency` in flight", async () => {
  const clock = new VirtualClock();
  let [read, flying, most] = [0, 0, 0];
  async function* source() {
    while (read < 100) yield read++;
  }
  const work = async (row) => {
    most = Math.max(most, ++flying);
    await clock.sleep(100 - row);
    flying--;
    return -row;
  };
  const batch = retryEach(source(), work, { concurrency: 3, clock });
  assert.equal(read, 0);
  const { value: first } = await batch.next();
  assert.deepEqual([first.item, first.ok, first.report.attempts, read < 10], [0, true, 1, true]);
  assert.deepEqual(
    (await all(batch)).map(({ value }) => -value),
    rows(100).slice(1),
  );
  assert.equal(most, 3);
});

test("5,000 rows under 15 a minute all succeed, since a deadline starts at its item's turn", async () => {
  const [clock, pacer] = [new VirtualClock(), new Pacer({ limits: { requests: "15/m" } })];
  const work = service(clock);
  const results = await all(retryEach(rows(5000), work, { pacer, clock, deadline: "10s" }));
  assert.deepEqual([results.length, failedOf(results), work.calls], [5000, [], 5000]);
  assert.ok(clock.now() >= 333 * MINUTE && clock.now() < 345 * MINUTE, `${clock.now() / MINUTE} minutes`);
});

const OUTAGES = { refusals: refusal, "503s": () => reply(503), "500s": () => reply(500) };
const COMPANIONS = {
  "by itself": () => ({}),
  "with one attempt each": () => ({ maxAttempts: 1 }),
  "with a pacer, a breaker and a budget": () => ({
    pacer: new Pacer({ limits: { requests: "300/m" } }),
    breaker: new Breaker(),
    budget: new Budget(),
    deadline: "30s",
  }),
  "waiting for a breaker and a budget": () => ({ breaker: new Breaker(), budget: new Budget(), whenRefused: "wait" }),
  "with targets": () => ({ targets: new Targets(["first", "second"]) }),
};

for (const [outage, error] of Object.entries(OUTAGES)) {
  for (const [companion, options] of Object.entries(COMPANIONS)) {
    test(`ten minutes of ${outage} lose no row and cost under 300 requests, ${companion}`, async () => {
      const clock = new VirtualClock();
      const work = service(clock, during(error));
      const results = await all(retryEach(rows(1000), work, { clock, ...options() }));
      assert.deepEqual([results.length, failedOf(results)], [1000, []]);
      assert.ok(work.calls > 1000 && work.calls < 1300, `${work.calls} requests`);
    });
  }
}

test("a Retry-After of three minutes is obeyed, loses no row, and is announced", async () => {
  for (const pacer of [undefined, new Pacer()]) {
    const [clock, waits, logger] = [new VirtualClock(), [], recordingLogger()];
    const work = service(clock, (_, now) => now >= MINUTE && now < 4 * MINUTE && reply(429, { "retry-after": "180" }));
    const onWait = ({ waitSource, wait }) => waits.push([waitSource, wait]);
    const results = await all(retryEach(rows(1000), work, { clock, pacer, onWait, logger }));
    assert.deepEqual([results.length, failedOf(results), work.calls <= 1008], [1000, [], true]);
    assert.deepEqual(waits[0], ["batch", 180_000]);
    assert.ok(logger.records.some(({ line }) => /event=wait .*wait_source=batch/.test(line)));
    assert.ok(logger.records.every(({ fields }) => fields.event !== "give-up"));
  }
});

test("rows that always fail are listed, and the rest take at most 1.3 times as long", async () => {
  for (const options of [{}, { budget: new Budget(), breaker: new Breaker() }]) {
    const [clock, onGiveUp] = [new VirtualClock(), counted(() => {})];
    const work = service(clock, (row) => row % 50 === 49 && reply(500));
    const results = await all(retryEach(rows(2000), work, { clock, onGiveUp, ...options }));
    assert.deepEqual(
      failedOf(results),
      rows(40).map((index) => index * 50 + 49),
    );
    assert.deepEqual([results[49].error.status, results[49].report.attempts, onGiveUp.calls], [500, 5, 40]);
    assert.ok(clock.now() < 1.3 * 250_000, `${clock.now()} ms`);
  }
});

test("an adapter inside an item adds its attempts, and an item keeps its key through a pause", async () => {
  const [clock, keys] = [new VirtualClock(), new Map()];
  const server = counted(async (url, { headers }) => {
    keys.set(url, new Set(keys.get(url)).add(new Headers(headers).get("idempotency-key")));
    if (during(() => true)(0, clock.now())) return new Response("", { status: 500 });
    await clock.sleep(1000);
    return new Response("ok");
  });
  const send = createFetch({ fetch: server, idempotencyKey: true, clock });
  const work = (row) => send(`http://service.test/${row}`, { method: "POST", body: "x" });
  const results = await all(retryEach(rows(600), work, { clock }));
  assert.deepEqual([results.length, failedOf(results)], [600, []]);
  assert.ok(server.calls > 600 && server.calls < 900, `${server.calls} requests`);
  assert.ok([...keys.values()].every((sent) => sent.size === 1));
});

test("work that may have had an effect is never repeated by a pause or a probe", async () => {
  const clock = new VirtualClock();
  const post = createFetch({ clock, fetch: (url) => work(Number(url.split("/").at(-1)), {}).then(Response.json) });
  let work;
  const ways = [
    [(row, attempt) => work(row, attempt), { idempotent: false }],
    [(row) => post(`http://service.test/${row}`, { method: "POST" }), {}],
  ];
  for (const [operation, options] of ways) {
    const start = clock.now();
    work = service(clock, (row, now) => during(() => errorWith({ code: "ECONNRESET" }))(row, now - start));
    const results = await all(retryEach(rows(1000), operation, { clock, ...options }));
    const reasons = results.filter(({ ok }) => !ok).map(({ report }) => report.reason);
    assert.deepEqual([work.calls, new Set(reasons), reasons.length < 50], [1000, new Set(["unsafe"]), true]);
  }
});

test("a pause does not carry an item past its key's lifetime", async () => {
  const [clock, firstSent] = [new VirtualClock(), new Map()];
  const work = service(clock, (row, now, { idempotencyKey }) => {
    firstSent.set(idempotencyKey, firstSent.get(idempotencyKey) ?? now);
    if (now - firstSent.get(idempotencyKey) >= 5 * MINUTE) return new TypeError("the key has expired");
    return during(() => reply(500))(row, now);
  });
  const results = await all(retryEach(rows(1000), work, { clock, keyLifetime: "5m" }));
  assert.deepEqual(new Set(results.map(({ report }) => report.reason)), new Set([undefined, "expired"]));
});

test("after maxPause, a spent quota or a rejected key, the batch gives what it has and throws that error", async () => {
  const quota = errorWith({ status: 429, error: { code: "insufficient_quota", type: "insufficient_quota" } });
  for (const [error, least, most] of [
    [refusal(), 5 * MINUTE, 6 * MINUTE],
    [quota, 0, MINUTE],
    [reply(401), 0, MINUTE],
  ]) {
    const [clock, results] = [new VirtualClock(), []];
    const work = service(clock, (row) => row >= 100 && error);
    assert.equal(await rejection(all(retryEach(rows(1000), work, { clock, maxPause: "5m" }), results)), error);
    assert.deepEqual(failedOf(results), rows(results.length).slice(100));
    assert.ok(results.length > 100 && clock.now() >= least && clock.now() < most && work.calls < 150);
  }
});

test("a cost may depend on the item, and the batch's calls let others go first", async () => {
  const [clock, pacer, sent] = [new VirtualClock(), new Pacer({ limits: { tokens: "100/m" } }), []];
  const cost = (row) => ({ tokens: row === 3 ? 101 : 100 });
  const results = all(retryEach(rows(5), (row) => void sent.push(row), { clock, pacer, cost }));
  await clock.sleep(1000);
  await retry(() => void sent.push("chat"), { clock, pacer, cost: { tokens: 100 } });
  assert.deepEqual([failedOf(await results), sent], [[3], [0, "chat", 1, 2, 4]]);
});

test("a fallback gives a failed item its value, and a failed response is the item's error", async () => {
  const [clock, work] = [new VirtualClock(), (row) => new Response("", { status: row === 1 ? 503 : 200 })];
  const plain = await all(retryEach(rows(3), work, { clock }));
  assert.deepEqual([failedOf(plain), plain[1].error.status], [[1], 503]);
  const [, { ok, value }] = await all(
    retryEach(rows(3), work, { clock, idempotent: true, fallback: (_, { reason }) => reason }),
  );
  assert.deepEqual([ok, value], [true, "attempts"]);
});

test("leaving the loop aborts every attempt and wait, and closes the source", async () => {
  const [signals, pacer] = [[], new Pacer({ concurrency: 3 })];
  let isClosed = false;
  function* source() {
    try {
      yield* rows(1000);
    } finally {
      isClosed = true;
    }
  }
  const started = gate();
  const work = (row, { signal }) => {
    if (row === 0) return started.opened;
    if (row === 1) throw refusal();
    if (signals.push(signal) === 2) started.open();
    return never();
  };
  for await (const _ of retryEach(source(), work, { pacer, initialDelay: "1h" })) break;
  const { inFlight, waiting } = await pacer.snapshot();
  assert.deepEqual([isClosed, inFlight, waiting, signals.every(({ aborted }) => aborted)], [true, 0, 0, true]);
  assert.ok(!process.getActiveResourcesInfo().includes("Timeout"));
});

test("a signal ends the batch, even in a pause or while the source is silent", async () => {
  async function* silent() {
    yield await never();
  }
  for (const source of [rows(100), silent()]) {
    const [controller, reason] = [new AbortController(), new Error("enough")];
    const abort = () => controller.abort(reason);
    const ending = all(
      retryEach(source, () => Promise.reject(refusal()), { signal: controller.signal, onWait: abort }),
    );
    if (!Array.isArray(source)) setImmediate(abort);
    assert.equal(await rejection(ending), reason);
    assert.ok(!process.getActiveResourcesInfo().includes("Timeout"));
  }
});

test("a failed item is given even if the source waits for its result", async () => {
  const [clock, seen] = [new VirtualClock(), gate()];
  async function* source() {
    yield 0;
    await seen.opened;
    yield 1;
  }
  const batch = retryEach(
    source(),
    service(clock, (row) => row === 0 && reply(500)),
    { clock },
  );
  assert.equal((await batch.next()).value.report.reason, "attempts");
  seen.open();
  assert.equal((await all(batch))[0].value, 2);
});

test("a failure of the source is thrown after the results of the items before it", async () => {
  const [clock, results, error] = [new VirtualClock(), [], new Error("the cursor broke")];
  async function* source() {
    yield* rows(5);
    throw error;
  }
  assert.equal(await rejection(all(retryEach(source(), service(clock), { clock }), results)), error);
  assert.deepEqual(
    results.map(({ value }) => value),
    [0, 2, 4, 6, 8],
  );
});

test("a bad option throws before any item is read", () => {
  const source = { [Symbol.iterator]: () => assert.fail("it was read") };
  const pacer = new Pacer({ limits: { tokens: "10/s" } });
  for (const [option, options] of Object.entries({
    concurrency: { concurrency: 0 },
    maxPause: { maxPause: "soon" },
    maxAttempts: { maxAttempts: 0 },
    idempotencyKey: { idempotencyKey: "one" },
    checkpoint: { checkpoint: { store: "job.db", name: "job", key: String } },
    cost: { pacer },
  })) {
    assert.throws(
      () => retryEach(source, String, options),
      (error) => error instanceof PolicyError && error.option === option,
    );
  }
  assert.throws(() => retryEach(String, source), TypeError);
});
