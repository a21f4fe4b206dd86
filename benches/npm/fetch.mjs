// What createFetch adds to a request that succeeds, over loopback to another process.
import { createFetch } from "ritenta";
import { startFaults } from "../../bindings-wasm/tests/services.mjs";
import { interleave, printTable, timed } from "./measure.mjs";

const faults = await startFaults();
const post = { method: "POST", headers: { "content-type": "application/json" }, body: '{"amount":5}' };
const rows = [];

for (const [name, init, options] of [
  ["GET", undefined, {}],
  ["POST", post, {}],
  ["POST with a deadline, which needs a signal", post, { deadline: "1m" }],
]) {
  const { url } = await faults.replies({});
  const request = (send) => () => timed(async () => (await send(url, init)).text());
  const contenders = { plain: request(fetch), control: request(fetch), ours: request(createFetch(options)) };
  await interleave(2000, contenders);
  const { plain, control, ours } = await interleave(5000, contenders);
  const added = (time) => `${((time / plain - 1) * 100).toFixed(1)}%`;
  rows.push([name, plain * 1000, ours * 1000, added(ours), added(control)]);
}
await faults.stop();
printTable("A successful request", ["Request", "fetch, µs", "createFetch, µs", "Added", "fetch against itself"], rows);
