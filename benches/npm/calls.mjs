// The cost of a call whose first attempt succeeds: a plain one, and a careful one with a breaker and a timeout.
import asyncRetry from "async-retry";
import {
  ConsecutiveBreaker,
  circuitBreaker,
  retry as cockatiel,
  ExponentialBackoff,
  handleAll,
  TimeoutStrategy,
  timeout,
  wrap,
} from "cockatiel";
import pRetry from "p-retry";
import { Breaker, Policy, retry } from "ritenta";
import { interleave, printTable, timed } from "./measure.mjs";

const CALLS = 10_000;
const work = async () => 1;
const policy = new Policy({ maxAttempts: 3, initialDelay: 100 });
const kept = cockatiel(handleAll, { maxAttempts: 2, backoff: new ExponentialBackoff({ initialDelay: 100 }) });

async function byHand(operation) {
  for (let attempt = 1; ; attempt++) {
    try {
      return await operation();
    } catch (error) {
      if (attempt === 3) throw error;
    }
  }
}

const CASES = {
  "a hand-written loop": () => byHand(work),
  "Ritenta, kept policy": () => retry(work, { policy }),
  "cockatiel, kept policy": () => kept.execute(work),
  "Ritenta, inline options": () => retry(work, { maxAttempts: 3, initialDelay: 100 }),
  "cockatiel, inline options": () =>
    cockatiel(handleAll, { maxAttempts: 2, backoff: new ExponentialBackoff({ initialDelay: 100 }) }).execute(work),
  "p-retry, inline options": () => pRetry(work, { retries: 2, minTimeout: 100 }),
  "async-retry, inline options": () => asyncRetry(work, { retries: 2, minTimeout: 100 }),
};

const nanoseconds = (call) => async () => {
  const elapsed = await timed(async () => {
    for (let index = 0; index < CALLS; index++) await call();
  });
  return (elapsed * 1e6) / CALLS;
};

async function compare(title, cases, oursFor) {
  const results = await interleave(
    61,
    Object.fromEntries(Object.entries(cases).map(([name, call]) => [name, nanoseconds(call)])),
  );
  const rows = Object.entries(results).map(([name, cost]) => [name, Math.round(cost), cost / results[oursFor(name)]]);
  printTable(title, ["Case", "ns a call", "Times Ritenta's"], rows);
}

await compare(
  "The first attempt succeeds",
  CASES,
  (name) => `Ritenta, ${name.includes("inline") ? "inline options" : "kept policy"}`,
);

const careful = { policy: policy.with({ attemptTimeout: "5s" }), breaker: new Breaker() };
const wrapped = wrap(
  kept,
  circuitBreaker(handleAll, { halfOpenAfter: 30_000, breaker: new ConsecutiveBreaker(5) }),
  // By default it aborts the signal after a success too, which costs more than all the rest.
  timeout(5000, { strategy: TimeoutStrategy.Aggressive, abortOnReturn: false }),
);
const readsSignal = async ({ signal }) => signal.aborted;
await compare(
  "A careful call",
  { Ritenta: () => retry(work, careful), cockatiel: () => wrapped.execute(work) },
  () => "Ritenta",
);
await compare(
  "A careful call that reads its signal",
  { Ritenta: () => retry(readsSignal, careful), cockatiel: () => wrapped.execute(readsSignal) },
  () => "Ritenta",
);

const failsOnce = () => {
  let calls = 0;
  return async () => {
    if (calls++ === 0) throw new Error("blip");
  };
};
// Neither sets a timer, which would take longer than all the rest.
const [atOnce, instant] = [new Policy({ initialDelay: 0 }), cockatiel(handleAll, { maxAttempts: 2 })];
const timers = { setTimeout, setImmediate };
for (const name in timers) globalThis[name] = (action) => queueMicrotask(action);
await compare(
  "It fails once and is retried",
  { Ritenta: () => retry(failsOnce(), { policy: atOnce }), cockatiel: () => instant.execute(failsOnce()) },
  () => "Ritenta",
);
Object.assign(globalThis, timers);
