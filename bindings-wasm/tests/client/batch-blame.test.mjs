// Whose fault a batch takes a failure for, and when it stops.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createFetch, Hedger, Pacer, RetryError, reportOf, retryEach, Targets } from "ritenta";
import { VirtualClock } from "ritenta/testing";
import { counted, errorWith, recordingLogger, rejection } from "../operations.mjs";
import { Dice, seeds } from "../seeded.mjs";

const MINUTE = 60_000;
const rows = (count) => [...Array(count).keys()];
const reply = (status) => errorWith({ status, headers: {} });
const failedOf = (results) => results.filter(({ ok }) => !ok).map(({ item }) => item);

async function all(batch, into = []) {
  for await (const result of batch) into.push(result);
  return into;
}

/** A failure is quick, and a success takes `latency(row)`. */
const service = (clock, fault, latency = () => 1000) =>
  counted(async (row) => {
    const status = fault(row, clock.now());
    await clock.sleep(status ? 20 : latency(row));
    if (status) throw reply(status);
  });

test("an outage loses no row when successes from before it come in after its failures", async () => {
  for (const [count, start, latency] of [
    [100, 400, (row) => 500 + ((row * 37) % 600)],
    [14, 900, (row) => (row === 0 ? 3000 : 1000)],
  ]) {
    const clock = new VirtualClock();
    const work = service(clock, (_, now) => now >= start && now < start + MINUTE && 500, latency);
    assert.deepEqual(failedOf(await all(retryEach(rows(count), work, { clock }))), []);
  }
});

test("bad rows are listed within minutes, with their true reason and count of attempts", async () => {
  const cases = [
    [[94, 95, 96, 97, 98, 99], 500, "attempts"],
    [[40], 429, "attempts"],
    [[99], 429, "attempts"],
    [rows(30), 403, "permanent"],
  ];
  for (const [bad, status, reason] of cases) {
    const clock = new VirtualClock();
    const work = service(clock, (row) => bad.includes(row) && status);
    const results = await all(retryEach(rows(100), work, { clock }));
    assert.deepEqual([failedOf(results), clock.now() < 4 * MINUTE], [bad, true]);
    assert.deepEqual(new Set(bad.map((row) => results[row].report.reason)), new Set([reason]));
    assert.equal(
      results.reduce((sum, { report }) => sum + report.attempts, 0),
      work.calls,
    );
  }
});

test("scattered rows that get a 500 behind an adapter do not pause the batch for long", async () => {
  const [clock, bad] = [new VirtualClock(), [10, 30, 50, 70, 90]];
  const fetch = async (url) => new Response("", { status: bad.includes(Number(url.split("/").at(-1))) ? 500 : 200 });
  const send = createFetch({ clock, fetch });
  const results = await all(retryEach(rows(100), (row) => send(`http://service.test/${row}`), { clock }));
  assert.deepEqual([failedOf(results), clock.now() < 4 * MINUTE], [bad, true]);
});

test("a returned 400 is a failed item unless until is given, and a returned 401 stops the batch", async () => {
  const answering = (status) => () => new Response("", { status });
  const results = await all(retryEach(rows(50), answering(400)));
  assert.deepEqual([failedOf(results), results[0].error.status, results[0].report.attempts], [rows(50), 400, 1]);
  assert.deepEqual(failedOf(await all(retryEach(rows(50), answering(404), { until: () => true }))), []);
  const error = await rejection(all(retryEach(rows(50), answering(401))));
  assert.deepEqual([error instanceof RetryError, error.cause.status, reportOf(error).reason], [true, 401, "permanent"]);
});

test("a key that every target rejects stops the batch with the server's error", async () => {
  const [clock, targets, pacer] = [
    new VirtualClock(),
    new Targets(["a", "b"]),
    new Pacer({ limits: { requests: "600/m" } }),
  ];
  const work = service(clock, () => 401);
  assert.equal((await rejection(all(retryEach(rows(100), work, { clock, targets, pacer })))).status, 401);
});

test("a typo after the paid call stops the batch after about 100 calls, or as maxFailures says", async () => {
  for (const [maxFailures, least, most] of [
    [undefined, 101, 120],
    [0, 1, 20],
  ]) {
    const [work, results] = [counted(async (row) => row.missing.field), []];
    assert.ok((await rejection(all(retryEach(rows(5000), work, { maxFailures }), results))) instanceof TypeError);
    assert.ok(work.calls >= least && work.calls <= most && results.length === work.calls, `${work.calls} calls`);
  }
  const typo = (row) => row.missing.field;
  assert.equal((await all(retryEach(rows(300), typo, { maxFailures: Infinity }))).length, 300);
  assert.equal((await all(retryEach(rows(300), typo, { fallback: () => null }))).length, 300);
  assert.equal(failedOf(await all(retryEach(rows(900), (row) => row % 3 || typo(row)))).length, 300);
});

test("a stated limit whose next turn is past maxPause stops the batch as a spent quota does", async () => {
  const [clock, results, pacer] = [new VirtualClock(), [], new Pacer({ limits: { requests: "3/d" } })];
  const error = await rejection(all(retryEach(rows(50), String, { clock, pacer, maxPause: "2s" }), results));
  const { reason, limit, retryAfter } = reportOf(error);
  assert.deepEqual([reason, limit, retryAfter >= 24 * 60 * MINUTE, clock.now()], ["quota", "requests", true, 0]);
  assert.equal(results.filter(({ ok }) => ok).length, 3);
});

test("hedges stay within the concurrency, and still cut the last slow row short", async () => {
  const [clock, hedger] = [new VirtualClock(), new Hedger({ after: 100, ratio: 1 })];
  let [flying, most] = [0, 0];
  async function work(row, { attempt, signal }) {
    most = Math.max(most, ++flying);
    await clock.sleep(row === 40 && attempt === 1 ? MINUTE : 1000, signal).finally(() => flying--);
  }
  await all(retryEach(rows(41), work, { clock, hedger, concurrency: 4 }));
  assert.deepEqual([most, clock.now() < MINUTE], [4, true]);
});

test("events and log lines carry the item's index", async () => {
  const [clock, logger, indexes] = [new VirtualClock(), recordingLogger(), []];
  const work = service(clock, (row) => row === 3 && 500);
  await all(retryEach(rows(20), work, { clock, logger, onGiveUp: ({ index }) => indexes.push(index) }));
  assert.deepEqual([indexes, logger.records.length], [[3], 5]);
  assert.ok(logger.records.every(({ line }) => line.includes(" index=3 ")));
});

test("a sleep that a test has mocked, and that moves no clock, still ends a pause", async () => {
  const [clock, work] = [{ now: () => 0, sleep: async () => {} }, () => Promise.reject(reply(503))];
  assert.equal(failedOf(await all(retryEach(rows(10), work, { clock }))).length, 10);
});

test("in seeded batches with bad rows and an outage, exactly the bad rows fail", async () => {
  for (const seed of seeds(40)) {
    const [dice, clock] = [new Dice(seed), new VirtualClock()];
    const [count, concurrency, badStatus] = [
      dice.between(100, 300),
      dice.between(1, 32),
      dice.pick([500, 503, 429, 403]),
    ];
    const [first, step] = [dice.between(0, count), dice.pick([1, 7])];
    const bad = rows(dice.between(0, 12))
      .map((index) => first + index * step)
      .filter((row) => row < count);
    const [start, status] = [dice.between(0, (count * 500) / concurrency), dice.pick([500, 503])];
    const end = start + dice.between(0, 2 * MINUTE);
    const fault = (row, now) => (now >= start && now < end ? status : bad.includes(row) && badStatus);
    const options = {
      pacer: dice.chance(0.3) ? new Pacer({ limits: { requests: "600/m" } }) : undefined,
      targets: dice.chance(0.3) ? new Targets(["first", "second"]) : undefined,
    };
    const results = await all(retryEach(rows(count), service(clock, fault), { clock, concurrency, seed, ...options }));
    assert.deepEqual([results.length, failedOf(results)], [count, bad], `seed ${seed}`);
  }
});
