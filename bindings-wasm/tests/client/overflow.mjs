// Fails unless a stack overflow fails only the calls that it strikes. Node itself complains of one, so this is a
// program of its own.
import assert from "node:assert/strict";
import { Pacer, retry, retryEach } from "ritenta";

/** Makes a call at each depth of a full stack, so that the overflow strikes every part of it. */
async function overflow(options) {
  const calls = [];
  const descend = () => {
    try {
      descend();
    } catch {}
    if (calls.length < 400) calls[calls.length] = retry(() => 1, options);
  };
  descend();
  const outcomes = await Promise.allSettled(calls);
  assert.ok(outcomes.some(({ reason }) => reason instanceof RangeError));
}

// At the end of the stack, a promise can be rejected where there is no room to give it a handler.
process.on("unhandledRejection", (reason) => assert.ok(reason instanceof RangeError, reason));

const [pacer, places] = [new Pacer({ limits: { requests: "9/h" } }), new Pacer({ concurrency: 1 })];
const failsOnce = ({ attempt }) => (attempt === 1 ? Promise.reject(new Error("once")) : "recovered");
const waiting = retry(failsOnce, { pacer, delays: [50] });
const batch = retryEach([1, 2, 3, 4], (item) => item * 2, { concurrency: 1 })[Symbol.asyncIterator]();
const results = [(await batch.next()).value];

for (const options of [{ deadline: "5s" }, { deadline: "5s", pacer: places }]) {
  await retry(() => 1, options);
  await overflow(options);
  assert.equal(await retry(() => "later", options), "later");
}
for await (const result of batch) results.push(result);
assert.deepEqual(
  results.map(({ value }) => value),
  [2, 4, 6, 8],
);
assert.equal(await waiting, "recovered");
assert.deepEqual([(await pacer.snapshot()).limits[0].used, (await places.snapshot()).inFlight], [2, 0]);
