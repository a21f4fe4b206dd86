// Runs twelve processes against one service. With Ritenta, every second one is Python.
import { spawn } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { startServer } from "./server.mjs";

const PROCESSES = 12;
const NODE = [process.execPath, join(import.meta.dirname, "worker.mjs")];
const PYTHON = [process.env.PYTHON, join(import.meta.dirname, "../../python/fleet_worker.py")];

function startWorker([program, script], job) {
  const child = spawn(program, [script, JSON.stringify(job)], { stdio: ["pipe", "pipe", "inherit"] });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return { child, line: async () => (await lines.next()).value };
}

/** `during` is given the workers once they have started, and may do harm. */
export async function runCrew(service, { calls, during, ...settings }) {
  const server = await startServer(service);
  const costs = Array.from({ length: calls }, (_, call) => 50 + ((call * 7919) % 401));
  const job = {
    client: "Ritenta",
    name: crypto.randomUUID(),
    workers: 4,
    attempts: 20,
    url: server.url,
    ...service,
    ...settings,
  };
  const workers = Array.from({ length: PROCESSES }, (_, index) =>
    startWorker(job.client === "Ritenta" && index % 2 ? PYTHON : NODE, {
      ...job,
      costs: costs.filter((_, call) => call % PROCESSES === index),
    }),
  );
  await Promise.all(workers.map(({ line }) => line()));
  for (const { child } of workers) child.stdin.write("go\n");
  const harm = during?.(workers.map(({ child }) => child));
  const tallies = (await Promise.all(workers.map(({ line }) => line())))
    .filter(Boolean)
    .map((line) => JSON.parse(line));
  server.stop();

  // The first span's worth can go at once. A bucket then refills evenly, and a window a whole span at a time.
  const totals = { requests: calls, tokens: costs.reduce((sum, cost) => sum + cost) };
  const spans = Math.max(...Object.entries(service.limits ?? {}).map(([name, most]) => totals[name] / most - 1));
  const shortest = (service.algorithm === "a token bucket" ? spans : Math.ceil(spans)) * service.span;
  const { log } = server;
  return {
    name: job.name,
    log,
    harm: await harm,
    refused: log.filter(({ status }) => status === 429).length,
    lost: tallies.reduce((sum, { lost }) => sum + lost, 0),
    longest: Math.max(...tallies.map(({ longest }) => longest)),
    each: log.length / calls,
    slower: (log.at(-1).at - log[0].at) / shortest,
  };
}
