// The cost of a call whose first attempt succeeds.
import asyncRetry from "async-retry";
import { retry as cockatiel, ExponentialBackoff, handleAll } from "cockatiel";
import pRetry from "p-retry";
import { Policy, retry } from "ritenta";
import { interleave, printTable, timed } from "./measure.mjs";

const CALLS = 20_000;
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

const results = await interleave(
  61,
  Object.fromEntries(Object.entries(CASES).map(([name, call]) => [name, nanoseconds(call)])),
);
const ours = (name) => results[name.includes("inline") ? "Ritenta, inline options" : "Ritenta, kept policy"];
const rows = Object.entries(results).map(([name, cost]) => [name, Math.round(cost), cost / ours(name)]);
printTable("The first attempt succeeds", ["Case", "ns a call", "Times Ritenta's"], rows);
