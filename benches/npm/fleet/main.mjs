// A fleet of Node and Python processes over real sockets. An argument picks one of the tables.
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { Breaker, Pacer, retry } from "ritenta";
import { redisFleet } from "ritenta/redis";
import { inParallel, startService } from "../../../bindings-wasm/tests/services.mjs";
import { printTable, timed } from "../measure.mjs";
import { runCrew } from "./crew.mjs";

const store = await startService("redis");
const watcher = new Redis(store.url, { retryStrategy: () => 100 }).on("error", () => {});
const run = (service, job) => runCrew(service, { redis: store.url, ...job });

const LIMITED = { limits: { requests: 20, tokens: 4500 }, span: 2000 };
const STATED = { limits: { requests: "20/2s", tokens: "4500/2s" } };

async function scriptRuns() {
  const stats = [...(await watcher.info("commandstats")).matchAll(/cmdstat_eval(?:sha)?:calls=(\d+),usec=(\d+)/g)];
  await watcher.config("RESETSTAT");
  return [1, 2].map((field) => stats.reduce((sum, match) => sum + Number(match[field]), 0));
}

const TABLES = {
  async stated() {
    const rows = [];
    for (const algorithm of ["fixed windows", "a sliding window", "a token bucket"]) {
      for (const client of ["Ritenta", "Bottleneck", "rate-limiter-flexible"]) {
        const { refused, lost, slower } = await run({ ...LIMITED, algorithm }, { client, calls: 240, pacer: STATED });
        rows.push([algorithm, client, refused, lost, slower]);
      }
    }
    printTable("Stated limits", ["The server counts with", "Client", "429s", "Lost", "Time over the shortest"], rows);
  },

  async learned() {
    const rows = [];
    for (const [algorithm, headers] of [
      ["a token bucket", "OpenAI"],
      ["a token bucket", "Anthropic"],
      ["a token bucket"],
      ["a sliding window"],
      ["fixed windows"],
    ]) {
      const service = { limits: { requests: 60, tokens: 13_500 }, span: 3000, algorithm, headers };
      const { each, lost, slower } = await run(service, { calls: 840, pacer: {} });
      rows.push([algorithm, headers ?? "none", each, lost, slower]);
    }
    printTable(
      "No stated limit",
      ["The server counts with", "Headers", "Requests a call", "Lost", "Time over the shortest"],
      rows,
    );
  },

  async outage() {
    const instances = { calls: 1000, workers: 1, gap: 100, attempts: 5 };
    const budget = await run({ isDown: true }, { ...instances, budget: {} });
    const { log } = await run({ isDown: true }, { ...instances, breaker: { cooldown: "1s" } });
    const gaps = log.slice(1).map(({ at }, index) => at - log[index].at);
    const probes = gaps.slice(gaps.findIndex((gap) => gap > 900));
    printTable(
      "1,000 instances in an outage",
      ["Requests a call with a budget", "Requests until the breaker opens", "Probes", "Least ms between two, of 1,000"],
      [[budget.each, log.length - probes.length, probes.length, Math.min(...probes)]],
    );
  },

  async faults() {
    const away = (fault, cure) => async () => {
      await sleep(4000).then(() => store.tell(fault));
      if (cure) await sleep(3000).then(() => store.tell(cure));
      return performance.now();
    };
    const kill = async (workers) => {
      await sleep(4000);
      for (const worker of workers.slice(0, 4)) worker.kill("SIGKILL");
      return performance.now();
    };
    const HARMS = {
      "Redis is killed, and back 3 s later": away("stop", "start"),
      "Redis is frozen for 3 s": away("freeze", "thaw"),
      "Redis is flushed": away("flush"),
      "4 workers are killed": kill,
    };
    const rows = [];
    for (const [name, during] of Object.entries(HARMS)) {
      const service = { ...LIMITED, algorithm: "a sliding window" };
      const { lost, refused, log, harm } = await run(service, {
        calls: 240,
        pacer: { ...STATED, concurrency: 16 },
        during,
      });
      const late = log.filter(({ at, status }) => status === 429 && at > harm + 2 * LIMITED.span).length;
      const { longest } = await run({}, { calls: 1200, workers: 1, gap: 70, pacer: {}, during });
      rows.push([name, lost, refused, late, longest]);
    }
    printTable(
      "Faults in mid-run",
      ["Fault", "Lost", "429s", "429s after 4 s", "Longest call with no limit, ms"],
      rows,
    );
  },

  async waiters() {
    const rows = [];
    for (const calls of [240, 2400]) {
      await scriptRuns();
      const service = { limits: { requests: 200 }, span: 1000 };
      const { name, log } = await run(service, { calls, workers: calls, pacer: { limits: { requests: "100/s" } } });
      rows.push([calls, (await scriptRuns())[0] / log.length, await watcher.strlen(`ritenta:fleet:${name}`)]);
    }
    printTable("Waiters", ["Calls at once", "Round trips an attempt", "Bytes of state"], rows);
  },

  /** Four places and attempts of 200 ms serve 20 calls a second. Each of four pacers stands for a process. */
  async overload() {
    const rows = [];
    for (const isFleet of [false, true]) {
      for (const [load, leaving] of [2, 10].flatMap((load) => ["deadline", "signal"].map((way) => [load, way]))) {
        const fleet = isFleet ? redisFleet(watcher, crypto.randomUUID()) : undefined;
        let [served, opened] = [0, 0];
        const processes = Array.from({ length: isFleet ? 4 : 1 }, () => ({
          pacer: new Pacer({ concurrency: 4, fleet }),
          breaker: new Breaker({ fleet, onChange: (state) => state === "open" && opened++ }),
        }));
        const start = performance.now();
        const call = async (_, index) => {
          await sleep((index * 50) / load);
          const limit = leaving === "deadline" ? { deadline: "1s" } : { signal: AbortSignal.timeout(1000) };
          await retry(({ signal }) => sleep(200, 0, { signal }), { ...processes[index % processes.length], ...limit });
          if (performance.now() - start <= 10_000) served++;
        };
        await Promise.allSettled(Array.from({ length: 200 * load }, call));
        rows.push([isFleet ? "a fleet" : "one process", load, leaving, served / 2, opened]);
      }
    }
    printTable("Overload", ["In", "Times the capacity", "Callers leave by", "% used well", "Breakers opened"], rows);
  },

  /** Each instance has a connection of its own, which takes 300 ms to open. */
  async cold() {
    const name = crypto.randomUUID();
    const instance = async () => {
      const client = new Redis(store.url, { lazyConnect: true });
      const fleet = redisFleet(client, name);
      const run = (...message) => sleep(300).then(() => fleet.run(...message));
      const pacer = new Pacer({ limits: { requests: "10/m" }, fleet: { ...fleet, run } });
      return retry(() => true, { pacer, deadline: "5s", fallback: () => false }).finally(() => client.disconnect());
    };
    const went = await Promise.all(Array.from({ length: 200 }, instance));
    printTable("Cold instances under 10/m", ["Instances", "Calls that went"], [[200, went.filter(Boolean).length]]);
  },

  async capacity() {
    const limits = { requests: "1000000/s", tokens: "1000000000/m" };
    const pacer = new Pacer({ limits, fleet: redisFleet(watcher, "capacity") });
    await scriptRuns();
    const took = await timed(() => inParallel(20_000, 32, () => retry(Boolean, { pacer, cost: { tokens: 100 } })));
    const [runs, microseconds] = await scriptRuns();
    printTable(
      "One key, with two limits",
      ["Attempts a second", "Round trips an attempt", "µs in the script"],
      [[(20_000 * 1000) / took, runs / 20_000, microseconds / runs]],
    );
  },
};

for (const name of process.argv[2] ? [process.argv[2]] : Object.keys(TABLES)) await TABLES[name]();
watcher.disconnect();
await store.stop();
