// Batches against a made-up service in virtual time, a batch that is killed, and the cost of a row.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Pacer, retryEach } from "ritenta";
import { VirtualClock } from "ritenta/testing";
import { inProcess, printTable } from "./measure.mjs";

const [ROWS, MINUTE] = [5000, 60_000];
const errorWith = (fields) => Object.assign(new Error("made up"), fields);
const outage = (minutes, fields) => (_, now) => now >= MINUTE && now < (1 + minutes) * MINUTE && errorWith(fields);

/** The service takes a second for each request, whether it fails or not. */
async function run(fault, options) {
  const clock = new VirtualClock();
  let [requests, served] = [0, 0];
  async function work(row) {
    const error = fault(row, clock.now());
    requests++;
    await clock.sleep(1000);
    if (error) throw error;
  }
  for await (const { ok } of retryEach(Array(ROWS).keys(), work, { clock, seed: 1, ...options })) served += ok;
  return [ROWS - served, requests - ROWS, clock.now() / MINUTE];
}

const healthy = () => undefined;
printTable(
  "5,000 rows, 8 at a time, in virtual time",
  ["Service", "Rows that failed", "Extra requests", "Minutes"],
  [
    ["healthy", ...(await run(healthy))],
    ["15 a minute", ...(await run(healthy, { pacer: new Pacer({ limits: { requests: "15/m" } }), deadline: "10s" }))],
    ["10 minutes of refusals", ...(await run(outage(10, { code: "ECONNREFUSED", syscall: "connect" })))],
    ["10 minutes of 503s", ...(await run(outage(10, { status: 503 })))],
    ["10 minutes of 500s", ...(await run(outage(10, { status: 500 })))],
    ["Retry-After of 3 minutes", ...(await run(outage(3, { status: 429, headers: { "retry-after": "180" } })))],
    ["2% of rows always get a 500", ...(await run((row) => row % 50 === 49 && errorWith({ status: 500 })))],
  ],
);

const folder = mkdtempSync(join(tmpdir(), "ritenta-bench-"));

/** Runs the same program on one checkpoint, and gives the rows that it called and those that it was given. */
function program(lastRow) {
  const log = join(folder, "log");
  const code = `
    import { openSync, writeSync } from "node:fs";
    import { retryEach } from "ritenta";
    import { sqliteStore } from "ritenta/idempotency";
    import { VirtualClock } from "ritenta/testing";
    const [log, clock] = [openSync(${JSON.stringify(log)}, "w"), new VirtualClock()];
    const checkpoint = { store: sqliteStore(${JSON.stringify(join(folder, "job.db"))}), name: "job", key: String };
    async function work(row) {
      writeSync(log, "call " + row + "\\n");
      if (row === ${lastRow}) process.kill(process.pid, "SIGKILL");
      await clock.sleep(1000);
      if (row % 50 === 49) throw Object.assign(new Error(), { status: 500 });
    }
    for await (const { item } of retryEach(Array(${ROWS}).keys(), work, { checkpoint, clock })) writeSync(log, "given " + item + "\\n");
    writeSync(log, "seconds " + Math.round(clock.now() / 1000));`;
  spawnSync(process.execPath, ["--input-type=module", "--eval", code], { cwd: import.meta.dirname });
  const text = readFileSync(log, "utf8");
  return ["call", "given", "seconds"].map((word) =>
    [...text.matchAll(RegExp(`${word} (\\d+)`, "g"))].map(([, n]) => +n),
  );
}

const paid = new Set();
const runs = [
  ["killed half way", ROWS / 2],
  ["again", -1],
  ["with only the bad rows left", -1],
].map(([name, lastRow]) => {
  const [calls, given, [seconds = ""]] = program(lastRow);
  const row = [name, calls.length, calls.filter((row) => paid.has(row)).length, given.length];
  for (const each of given) if (each % 50 !== 49) paid.add(each);
  return [...row, given.every((each, index) => each === index) ? "yes" : "no", seconds];
});
rmSync(folder, { recursive: true });
printTable(
  "The same rows, 2% of them bad, under a checkpoint in SQLite",
  ["Run", "Requests", "For rows that had been given", "Rows given", "In order", "Virtual seconds"],
  runs,
);

const sized = (count) =>
  inProcess(`
    import { retryEach } from "ritenta";
    function* rows(count) { for (let row = 0; row < count; row++) yield row; }
    async function run(count) {
      let most = 0;
      for await (const { item } of retryEach(rows(count), async (row) => row))
        if (item % (count / 4) === count / 8) gc(), (most = Math.max(most, process.memoryUsage().heapUsed));
      return most;
    }
    await run(20_000);
    const since = performance.now(), most = await run(${count});
    console.log(JSON.stringify([most / 1e6, (performance.now() - since) * 1000 / ${count}]));`);
printTable(
  "Rows whose work takes no time",
  ["Rows", "Live heap, MB", "µs a row"],
  [100_000, 1_000_000].map((count) => [count, ...sized(count)]),
);
