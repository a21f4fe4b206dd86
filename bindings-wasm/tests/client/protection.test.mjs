import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Breaker, Budget, createFetch, Pacer, Policy, RetryError, reportOf, retry } from "ritenta";
import { VirtualClock, withVirtualClock } from "ritenta/testing";
import { alwaysFailing, counted, errorWith, failing, gate, never, rejection, statusOf } from "../operations.mjs";
import { inParallel, startFaults } from "../services.mjs";

const faults = await startFaults();
after(faults.stop);

test("with a budget, 1,000 calls in an outage send at most 1,100 requests, and it refills afterwards", async () => {
  const [script, budget, clock] = [await faults.replies({ status: 503 }), new Budget(), new VirtualClock()];
  const send = createFetch({ budget, clock });
  const reports = await inParallel(1000, 20, async () => reportOf(await send(script.url)));
  const sent = (await script.requests()).length;
  assert.ok(sent > 1000 && sent <= 1100, `${sent} requests`);
  assert.deepEqual([reports.at(-1).reason, reports.at(-1).retryAfter > 0, budget.tokens], ["budget", true, 0]);
  assert.ok(budget.retryAfter > 0);
  clock.advance(120_000);
  assert.deepEqual([budget.tokens, budget.retryAfter], [10, undefined]);
});

test("with a budget and 2% of attempts failing, at least 99.9% of calls succeed", async () => {
  const script = await faults.script({ proxy: { upstream: (await faults.replies({})).url, drop: 0.02, seed: 1 } });
  const send = createFetch({ budget: new Budget(), clock: new VirtualClock() });
  const statuses = await inParallel(1000, 10, () => statusOf(send(script.url)).catch(() => 0));
  assert.ok(statuses.filter((status) => status === 200).length >= 999);
  assert.ok((await script.requests()).length > 1005);
});

test("a breaker opens in an outage, lets one probe through among 100 callers, and closes", async () => {
  const [changes, clock] = [[], new VirtualClock()];
  const breaker = new Breaker({ onChange: (state, previous) => changes.push(`${previous} to ${state}`) });
  const script = await faults.replies({ status: 503, times: 5 }, {});
  const send = createFetch({ breaker, clock, maxAttempts: 10 });
  const last = await send(script.url);
  assert.deepEqual([last.status, reportOf(last).reason, reportOf(last).retryAfter], [503, "breaker", 30_000]);
  assert.deepEqual([breaker.state, breaker.failures, breaker.retryAfter], ["open", 5, 30_000]);

  clock.advance(30_000);
  const outcomes = await Promise.all(
    Array.from({ length: 100 }, () => statusOf(send(script.url)).catch((error) => error)),
  );
  assert.equal(outcomes[0], 200);
  assert.equal(outcomes.filter((error) => error instanceof RetryError && error.reason === "breaker").length, 99);
  assert.equal((await script.requests()).length, 6);
  assert.deepEqual(changes, ["closed to open", "open to half-open", "half-open to closed"]);
});

test("a 404 or a 429 never opens a breaker", async () => {
  const breaker = new Breaker({ threshold: 1 });
  for (const status of [404, 429])
    await createFetch({ breaker, initialDelay: 0 })((await faults.replies({ status })).url);
  assert.equal(breaker.state, "closed");
});

test("a run that is cancelled, or whose predicate throws, gives back its token, probe and place in line", async () => {
  const [budget, breaker, pacer] = [new Budget(), new Breaker({ threshold: 1, cooldown: 1 }), new Pacer()];
  const cancelled = async (operation, options, whileHeld) => {
    const controller = new AbortController();
    const run = rejection(retry(operation, { ...options, signal: controller.signal }));
    await new Promise(setImmediate);
    whileHeld();
    controller.abort();
    return reportOf(await run);
  };
  await cancelled(alwaysFailing(), { budget, delays: ["1h"] }, () => assert.equal(budget.tokens, 9));
  assert.equal(budget.tokens, 10);

  const clock = new VirtualClock();
  await rejection(retry(alwaysFailing(), { breaker, clock, maxAttempts: 1 }));
  clock.advance(1);
  await cancelled(never, { breaker, clock }, () => assert.equal(breaker.state, "half-open"));
  await assert.rejects(retry(alwaysFailing(), { breaker, clock, on: () => JSON.parse("{") }), SyntaxError);
  assert.equal(await retry(failing(), { breaker, clock }), "ok");

  await rejection(
    retry(alwaysFailing(errorWith({ status: 429, headers: { "retry-after": "100" } })), { pacer, maxAttempts: 1 }),
  );
  const report = await cancelled(assert.fail, { pacer, onRetry: assert.fail }, () => assert.equal(pacer.waiting, 1));
  assert.deepEqual([report.attempts, pacer.waiting, pacer.retryAfter > 0], [0, 0, true]);
  await assert.rejects(retry(assert.fail, { pacer, deadline: "5s" }), { name: "RetryError", reason: "deadline" });
});

test("a loop of your own shares the same objects", () => {
  const [budget, policy] = [new Budget({ reserve: 1 }), new Policy()];
  const actions = [1, 2].map(() => {
    const run = policy.start({ budget, now: 0 });
    run.next(0);
    return run.record({ kind: "refused" }, 0);
  });
  assert.deepEqual([actions[0].action, actions[1].reason, budget.tokens], ["wait", "budget", 0]);
});

for (const [count, windowMs] of [
  [10, 1000],
  [40, 1000],
  [15, 60_000],
]) {
  test(`in virtual time, a pacer finds a limit of ${count} in ${windowMs} ms for 1,000 calls from 50 workers`, () =>
    withVirtualClock(async (clock) => {
      const [used, pacer] = [new Map(), new Pacer()];
      const limited = counted(async () => {
        const window = Math.floor(clock.now() / windowMs);
        const wait = Math.ceil(((window + 1) * windowMs - clock.now()) / 1000);
        const allowed = used.set(window, (used.get(window) ?? 0) + 1).get(window) <= count;
        await clock.sleep(20);
        if (!allowed) throw errorWith({ status: 429, headers: { "retry-after": wait } });
      });
      await inParallel(1000, 50, (seed) => retry(limited, { pacer, seed }));
      assert.ok(limited.calls <= 1150, `${limited.calls} requests`);
      assert.ok(clock.now() <= (1.3 * 1000 * windowMs) / count, `${clock.now()} ms`);
    }));
}

const three = { maxAttempts: 3, initialDelay: 0 };

test("three layers of 3 attempts around a dead service make 7 requests, or 27 if independent", async () => {
  for (const [nested, expected] of [
    [undefined, 7],
    ["independent", 27],
  ]) {
    const [script, options] = [await faults.replies({ status: 503 }), { ...three, nested }];
    const middle = async () => {
      const response = await createFetch(options)(script.url);
      throw new Error("the service is down", { cause: response });
    };
    await rejection(retry(() => retry(middle, options), options));
    assert.equal((await script.requests()).length, expected);
  }
});

test("layers add even when they share a policy and an error object, call after call", async () => {
  const operation = alwaysFailing();
  for (const total of [7, 14]) {
    await rejection(retry(() => retry(() => retry(operation, three), three), three));
    assert.equal(operation.calls, total);
  }
});

test("a nightly job around a retrying fetch makes all its own attempts, and another host keeps all of its", async () => {
  const [script, send, clock] = [await faults.replies({ status: 503 }), createFetch(three), new VirtualClock()];
  const elsewhere = [];
  const job = async () => {
    elsewhere.push(reportOf(await rejection(send(faults.dead))).attempts);
    return send(script.url);
  };
  await rejection(retry(job, { delays: ["30s", "2m"], clock, until: (response) => response.ok }));
  assert.deepEqual([clock.waits, (await script.requests()).length, elsewhere], [[30_000, 120_000], 5, [3, 3, 3]]);
});

test("an inner run is whole again once it succeeds, and an outer retry for a deadlock leaves it whole", async () => {
  const down = () => new Error("down");
  const scripts = [[down(), down(), down()], [], [down(), down()]].map((errors) => failing(...errors));
  const transaction = async ({ attempt }) => {
    await retry(scripts[attempt - 1], three);
    if (attempt === 2) throw errorWith({ code: "40P01" });
  };
  await retry(transaction, three);
  assert.deepEqual(
    scripts.map(({ calls }) => calls),
    [3, 1, 3],
  );
});

test("an unrelated concurrent run of the same policy is untouched", async () => {
  const [marked, finished, unrelated] = [gate(), gate(), alwaysFailing()];
  const outer = async ({ attempt }) => {
    if (attempt === 2) await (marked.open() ?? finished.opened);
    return retry(alwaysFailing(), three);
  };
  const running = rejection(retry(outer, three));
  await marked.opened;
  await rejection(retry(unrelated, three));
  finished.open();
  assert.deepEqual([unrelated.calls, reportOf(await running).attempts], [3, 3]);
});

test("polling is no outage: not for a breaker, a budget, or the run around it", () =>
  withVirtualClock(async () => {
    const [breaker, budget, polls] = [new Breaker(), new Budget(), []];
    const submit = async () => {
      polls.push(0);
      await retry(() => polls[polls.length - 1]++, { until: () => false, maxAttempts: 10, breaker, budget });
    };
    await rejection(retry(submit, { maxAttempts: 4 }));
    assert.deepEqual([polls, breaker.state, budget.tokens], [[10, 10, 10, 10], "closed", 10]);
  }));

test("two anonymous functions with equal options are two layers", () =>
  withVirtualClock(async () => {
    const [one, other, options] = [failing(...Array(3).fill(new Error("a"))), alwaysFailing(), { maxAttempts: 3 }];
    const both = async () => [await retry(() => one(), options), await retry(() => other(), options)];
    await rejection(retry(both, options));
    assert.deepEqual([one.calls, other.calls], [5, 4]);
  }));

test("a probe that `on` declines leaves the breaker open", () =>
  withVirtualClock(async (clock) => {
    const [breaker, refused] = [new Breaker({ threshold: 1 }), alwaysFailing(errorWith({ code: "ECONNREFUSED" }))];
    await rejection(retry(refused, { breaker }));
    clock.advance(30_000);
    await rejection(retry(refused, { breaker, on: () => false }));
    assert.deepEqual([refused.calls, breaker.state], [2, "open"]);
  }));

test("the caller's own timeout counts against the service, and another abort does not", async () => {
  const breaker = new Breaker();
  for (const name of ["TimeoutError", "AbortError"]) {
    const caller = new AbortController();
    const hang = () => never(caller.abort(new DOMException("over", name)));
    await rejection(retry(hang, { breaker, signal: caller.signal }));
    assert.equal(breaker.failures, 1);
  }
});
