// What createFetch adds to a request that succeeds, over loopback to another process, once the JIT has warmed up.
import { createFetch } from "ritenta";
import { startFaults } from "../../bindings-wasm/tests/services.mjs";
import { interleave, printTable, timed } from "./measure.mjs";

const faults = await startFaults();
const { url } = await faults.replies({});
const post = { method: "POST", headers: { "content-type": "application/json" }, body: '{"amount":5}' };
const [send, sendWithDeadline] = [createFetch(), createFetch({ deadline: "1m" })];

/** Each request, by fetch alone and by createFetch. */
const CASES = {
  GET: [() => fetch(url), () => send(url)],
  POST: [() => fetch(url, post), () => send(url, post)],
  "POST with a deadline, against AbortSignal.timeout": [
    () => fetch(url, { ...post, signal: AbortSignal.timeout(60_000) }),
    () => sendWithDeadline(url, post),
  ],
};

const measure = (request) => () => timed(async () => (await request()).text());
const rows = [];
await interleave(
  8000,
  Object.values(CASES).map(([, request]) => measure(request)),
);
for (const [name, [alone, retrying]] of Object.entries(CASES)) {
  const { plain, control, ours } = await interleave(5000, {
    plain: measure(alone),
    control: measure(alone),
    ours: measure(retrying),
  });
  const added = (time) => `${((time / plain - 1) * 100).toFixed(1)}%`;
  rows.push([name, plain * 1000, ours * 1000, added(ours), added(control)]);
}
await faults.stop();
printTable("A successful request", ["Request", "fetch, µs", "createFetch, µs", "Added", "fetch against itself"], rows);
