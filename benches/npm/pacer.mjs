// 1,000 calls from 50 workers against nginx's limit_req, whose rate the client is not told. Each has its own nginx.
import pRetry from "p-retry";
import { createFetch, Pacer } from "ritenta";
import { inParallel, startService } from "../../bindings-wasm/tests/services.mjs";
import { printTable } from "./measure.mjs";

const CALLS = 1000;

const CLIENTS = {
  "Ritenta's defaults and a pacer": (fetch) => createFetch({ fetch, pacer: new Pacer() }),
  "p-retry, 0.5 s to 4 s with jitter, no limit": (fetch) => (url) => {
    const call = async () => {
      const response = await fetch(url);
      if (!response.ok) throw new Error(await response.text());
      return response;
    };
    return pRetry(call, { retries: Number.POSITIVE_INFINITY, minTimeout: 500, maxTimeout: 4000, randomize: true });
  },
};

async function measure(name, rate) {
  const nginx = await startService("nginx", `${rate}r/s`);
  let requests = 0;
  const send = CLIENTS[name]((...request) => ++requests && fetch(...request));
  const start = performance.now();
  const bodies = await inParallel(CALLS, 50, async () => (await send(nginx.url)).text());
  const seconds = (performance.now() - start) / 1000;
  await nginx.stop();
  return [
    `${rate} a second`,
    name,
    bodies.filter((body) => body === "ok").length,
    requests / CALLS,
    seconds / (CALLS / rate),
  ];
}

const rows = await Promise.all([10, 40].flatMap((rate) => Object.keys(CLIENTS).map((name) => measure(name, rate))));
printTable(
  "Against nginx",
  ["Limit", "Client", "Calls that succeeded", "Requests a call", "Time, over the shortest possible"],
  rows,
);
