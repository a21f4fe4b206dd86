// Many runs waiting at once, and a million runs whose options never repeat.
import { inProcess, printTable } from "./measure.mjs";

const WAITING = {
  ritenta: "(work) => library.retry(work, { maxAttempts: 3, initialDelay: 60_000 })",
  cockatiel: `((kept) => (work) => kept.execute(work))(
    library.retry(library.handleAll, { maxAttempts: 2, backoff: new library.ExponentialBackoff({ initialDelay: 60_000, maxDelay: 1e6, generator: library.halfJitterGenerator }) }))`,
  "p-retry": "(work) => library.default(work, { retries: 2, minTimeout: 60_000, randomize: true })",
  "async-retry": "(work) => library.default(work, { retries: 2, minTimeout: 60_000 })",
};

const USED = "const used = () => (gc(), gc(), process.memoryUsage().heapUsed + process.memoryUsage().external);";

const AT_A_PACER = `((pacer) => (work) => library.retry(work, { pacer, deadline: null }))(
  new library.Pacer({ limits: { requests: "1/h" } }))`;

const waiting = (name, count, starter = WAITING[name]) =>
  inProcess(`
    import * as library from "${name}";
    ${USED}
    const start = ${starter}, work = async () => { throw new Error("down"); };
    const startMany = async (count) => {
      const runs = Array.from({ length: count }, () => start(work));
      await new Promise(setImmediate);
      return runs;
    };
    await startMany(1000);
    const before = used(), since = performance.now();
    const runs = await startMany(${count});
    const elapsed = performance.now() - since;
    console.log(JSON.stringify([(used() - before) / runs.length, elapsed * 1000 / runs.length]));
    process.exit();`);

const results = Object.keys(WAITING).map((name) => [name, waiting(name, 10_000), waiting(name, 100_000)]);
printTable(
  "Runs that have failed once and are waiting",
  ["Package", "Bytes a run, of 100,000", "Times Ritenta's", "µs a run, of 10,000", "µs a run, of 100,000"],
  results.map(([name, few, many]) => [name, Math.round(many[0]), many[0] / results[0][2][0], few[1], many[1]]),
);

const [bytes, time] = waiting("ritenta", 10_000, AT_A_PACER);
printTable("10,000 calls that wait at a pacer", ["Bytes a call", "µs a call"], [[Math.round(bytes), time]]);

const sizes = inProcess(`
  let memory;
  WebAssembly.Instance = class extends WebAssembly.Instance {
    constructor(...given) { super(...given); memory ??= Object.values(this.exports).find((each) => each.buffer); }
  };
  const { retry } = await import("ritenta");
  const rows = [];
  for (let runs = 1; runs <= 1e6; runs++) {
    await retry(async () => 1, { initialDelay: runs });
    if ([1e4, 1e5, 1e6].includes(runs)) gc(), rows.push([runs, process.memoryUsage().heapUsed / 1e6, memory.buffer.byteLength / 1e6]);
  }
  console.log(JSON.stringify(rows));`);
printTable("Inline options that never repeat", ["Runs", "Heap, MB", "Wasm memory, MB"], sizes);
