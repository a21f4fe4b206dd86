// The slow tail with and without a hedger, over loopback: for whole replies, and for the first token of a stream.
import { createFetch, Hedger } from "ritenta";
import { inParallel, startFaults } from "../../bindings-wasm/tests/services.mjs";
import { printTable, timed } from "./measure.mjs";

const [CALLS, WORKERS, USUAL] = [4000, 16, 20];
const faults = await startFaults();
const usual = () => USUAL * (0.8 + 0.4 * Math.random());
const sometimesSlow = () => usual() * (Math.random() < 0.02 ? 50 : 1);

const CASES = {
  "2% of replies take 50 times as long": () => ({ delayMs: sometimesSlow() }),
  "The same, to a stream's first token": () => ({ stream: "chat", firstMs: sometimesSlow() }),
  "After 500 calls every reply takes 5 times as long": (index) => ({ delayMs: usual() * (index < 500 ? 1 : 5) }),
};

async function measure(reply, hedger) {
  const script = await faults.script({ replies: Array.from({ length: CALLS * 1.2 }, (_, index) => reply(index)) });
  const send = createFetch({ waitFor: "content", hedger });
  const times = await inParallel(CALLS, WORKERS, async () => {
    let response;
    const took = await timed(async () => {
      response = await send(script.url);
    });
    await response.text();
    return took;
  });
  return [times.sort((a, b) => a - b)[CALLS * 0.99], (await script.requests()).length / CALLS];
}

const rows = [];
for (const [name, reply] of Object.entries(CASES)) {
  rows.push([name, (await measure(reply))[0], ...(await measure(reply, new Hedger()))]);
}
await faults.stop();
printTable("Hedging", ["Service", "99th percentile, ms", "With a hedger", "Requests a call"], rows);
