// Time to the first token, and throughput, of an event stream on loopback: plain fetch beside waiting for content.
import { createFetch } from "ritenta";
import { startFaults } from "../../bindings-wasm/tests/services.mjs";
import { interleave, printTable, timed } from "./measure.mjs";

const faults = await startFaults();
const CLIENTS = { plain: fetch, ours: createFetch({ waitFor: "content", attemptTimeout: "30s" }) };

/** Splits the stream into lines of text, which is the least that an SDK does. */
async function read(send, url, untilFirstToken) {
  const [start, decoder] = [performance.now(), new TextDecoder()];
  let took;
  for await (const chunk of (await send(url)).body) {
    const lines = decoder.decode(chunk, { stream: true }).split("\n");
    if (untilFirstToken && lines.some((line) => line.includes("Hello"))) took ??= performance.now() - start;
  }
  return took;
}

const each = (measure) =>
  Object.fromEntries(Object.entries(CLIENTS).map(([name, send]) => [name, () => measure(send)]));
const short = await faults.replies({ stream: "chat", pieces: ["Hello"] });
const first = await interleave(
  2000,
  each((send) => read(send, short.url, true)),
);
printTable("Time to the first token", ["fetch, µs", "createFetch, µs"], [[first.plain * 1000, first.ours * 1000]]);

const rows = [];
for (const [size, repeat, rounds] of [
  [5, 100_000, 11],
  [10_000, 100_000, 3],
]) {
  const long = await faults.replies({ stream: "chat", pieces: ["x".repeat(size)], repeat });
  const { plain, ours } = await interleave(
    rounds,
    each((send) => timed(() => read(send, long.url))),
  );
  const megabytes = (await long.requests())[0].sent / 1e6;
  rows.push([
    size,
    megabytes,
    (megabytes * 1000) / plain,
    (megabytes * 1000) / ours,
    plain / ours,
    process.resourceUsage().maxRSS / 1000,
  ]);
}
await faults.stop();
printTable(
  "Throughput",
  ["Letters an event", "MB", "fetch, MB/s", "createFetch, MB/s", "Share", "Peak memory, MB"],
  rows,
);
