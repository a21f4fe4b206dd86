// Other people's loggers, rules in a list, and changing, capping and adopting a policy.
import assert from "node:assert/strict";
import { Writable } from "node:stream";
import { test } from "node:test";
import pino from "pino";
import { createFetch, Pacer, Policy, reportOf, retry, transient } from "ritenta";
import { capped, VirtualClock, withVirtualClock } from "ritenta/testing";
import winston from "winston";
import { alwaysFailing, errorWith, failing, gate, rejection } from "../operations.mjs";

/** How a run of an operation that always throws this ends, and what it waited. */
async function ending(options, error = new Error("down")) {
  const clock = new VirtualClock();
  const { reason, attempts } = reportOf(await rejection(retry(alwaysFailing(error), { clock, ...options })));
  return { reason, attempts, waits: clock.waits };
}

const withWinston = (stream, ...formats) =>
  winston.createLogger({
    format: winston.format.combine(...formats, winston.format.json()),
    transports: [new winston.transports.Stream({ stream })],
  });

const LOGGERS = {
  pino: (stream) => pino({ messageKey: "message", formatters: { level: (level) => ({ level }) } }, stream),
  "a child of pino": (stream) => LOGGERS.pino(stream).child({ request: 7 }),
  winston: (stream) => withWinston(stream),
  "a child of winston that fills in %s": (stream) => withWinston(stream, winston.format.splat()).child({ request: 7 }),
};

for (const [name, open] of Object.entries(LOGGERS)) {
  test(`${name} gets each line with its fields`, async () => {
    const [records, written] = [[], gate()];
    const write = (line, _encoding, done) => {
      if (records.push(JSON.parse(line)) === 2) written.open();
      done();
    };
    const options = { name: "50%s off", delays: ["30s"], clock: new VirtualClock() };
    await retry(failing(errorWith({ status: 429 })), { ...options, logger: open(new Writable({ write })) });
    await written.opened;
    assert.deepEqual(
      records.map(({ level, event, name, kind, wait_ms }) => [level, event, name, kind, wait_ms]),
      [
        ["warn", "retry", "50%s off", "throttled", 30_000],
        ["info", "recovery", "50%s off", undefined, undefined],
      ],
    );
    assert.match(records[0].message, /^ritenta event=retry name=.* wait_ms=30000 /);
  });
}

test("a rule with no answer passes to the next, and the run stops if none has one", async () => {
  const mine = (error) => ({ WARMING: true, ECONNRESET: false })[error.code];
  const attempts = async (code) => (await ending({ on: [mine, transient] }, errorWith({ code }))).attempts;
  assert.deepEqual(await Promise.all(["WARMING", "ECONNRESET", "ECONNREFUSED", "OTHER"].map(attempts)), [5, 1, 5, 1]);
});

test("transient passes on only what it does not know", async () => {
  const on = [transient, async () => true];
  assert.equal((await ending({ on })).attempts, 5);
  assert.equal((await ending({ on }, errorWith({ status: 404 }))).attempts, 1);
});

test("a rule in the list of createFetch is given the failed response", async () => {
  const statuses = [404, 429, 400];
  const notThereYet = (response) => (response.status === 404 ? { kind: "refused" } : undefined);
  const fetch = async () => new Response(null, { status: statuses.shift() });
  const response = await createFetch({ fetch, on: [notThereYet, transient], initialDelay: 0 })("http://127.0.0.1/");
  assert.deepEqual([response.status, reportOf(response).attempts], [400, 3]);
});

test("an empty list of rules, or a class in it, is refused", async () => {
  for (const on of [[], [transient, TypeError]]) {
    await assert.rejects(retry(assert.fail, { on }), { name: "PolicyError", option: "on" });
  }
});

test("with gives a copy in which an option displaces those that it contradicts", () => {
  const policy = new Policy({ initialDelay: "2s", multiplier: 3, deadline: "1m" });
  const same = (one, options) => assert.deepEqual(one.toJSON(), new Policy(options).toJSON());
  same(policy.with({ delays: ["1s", "5s"] }), { delays: ["1s", "5s"], deadline: "1m" });
  same(policy.with({ deadline: undefined }), { initialDelay: "2s", multiplier: 3 });
  same(policy, { initialDelay: "2s", multiplier: 3, deadline: "1m" });
  assert.throws(() => policy.with({ retries: 3 }), /use maxAttempts/);
});

test("options beside a policy change a copy of it, and undefined does not", async () => {
  const policy = new Policy({ delays: ["7s"], maxAttempts: 4 });
  assert.deepEqual((await ending({ policy, maxAttempts: 3, delays: undefined })).waits, [7000, 7000]);
  assert.deepEqual((await ending({ policy: policy.with({ delays: [1] }), maxAttempts: 3 })).waits, [1, 1]);
  assert.equal((await ending({ policy })).attempts, 4);
});

test("a policy's options are read back, and make the same policy again", () => {
  const options = { maxAttempts: 4, delays: ["250ms", "2m"], jitter: "+1s", classes: { slow: { maxDelay: "1h" } } };
  const policy = new Policy(options);
  assert.deepEqual(policy.toJSON(), options);
  assert.deepEqual(new Policy(policy.toJSON()).schedule({ seed: 1 }), policy.schedule({ seed: 1 }));
});

test("caps hold inside their block only, and the stricter of two holds", async () => {
  const [policy, inside] = [new Policy({ delays: ["30s", "2m", "10m"] }), gate()];
  const within = capped({ maxAttempts: 3 }, () =>
    capped({ maxAttempts: 9, maxWait: "10ms" }, () => inside.opened.then(() => ending({ policy }))),
  );
  assert.deepEqual((await ending({ policy })).waits, [30_000, 120_000, 600_000]);
  inside.open();
  assert.deepEqual(await within, { reason: "attempts", attempts: 3, waits: [10, 10] });
});

test("caps hold for a fetch that was made before them", async () => {
  const send = createFetch({ fetch: async () => new Response(null, { status: 502 }) });
  const response = await withVirtualClock(() => capped({ maxAttempts: 2 }, () => send("http://127.0.0.1/")));
  assert.equal(reportOf(response).attempts, 2);
});

test("a cap does not cut a server's wait short", async () => {
  const limited = errorWith({ status: 429, headers: { "retry-after": "2" } });
  const ended = await capped({ maxWait: "1s" }, () => ending({}, limited));
  assert.deepEqual(ended, { reason: "retry-after", attempts: 1, waits: [] });
});

test("a bad cap is refused by name", async () => {
  for (const caps of [{ maxAttempts: 0 }, { maxAttempts: "2" }, { maxWait: "soon" }, { maxDelay: 1 }]) {
    await assert.rejects(
      capped(caps, () => retry(() => "fine")),
      new RegExp(Object.keys(caps)[0]),
    );
  }
});

test("a saved run adopts a new policy only when asked", () => {
  const run = new Policy({ delays: ["1m"], maxAttempts: 6 }).start({ now: 0 });
  run.next(0);
  run.record({ kind: "refused" }, 0);
  const [saved, deployed] = [run.save(0), new Policy({ maxAttempts: 2 })];
  assert.throws(() => deployed.resume(saved), /policy/);
  const resumed = deployed.resume(saved, { adopt: true, now: 0 });
  assert.deepEqual([resumed.idempotencyKey, resumed.next(60_000).number], [run.idempotencyKey, 2]);
  assert.equal(resumed.record({ kind: "refused" }, 60_000).reason, "attempts");
});

test("the names of other libraries are pointed to ours", async () => {
  const ours = { shouldRetry: "on", onFailedAttempt: "onRetry", rate: "pacer", fallbacks: "targets" };
  for (const [theirs, name] of Object.entries(ours)) {
    const value = theirs === "rate" ? 10 : () => true;
    await assert.rejects(retry(assert.fail, { [theirs]: value }), new RegExp(`use ${name}\\b`));
  }
  assert.throws(() => new Pacer({ rate: 10 }), /use limits\b/);
});
