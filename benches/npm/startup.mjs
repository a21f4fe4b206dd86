// The time from before the import to after the first call, in a new process, and the size of what is imported.
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";
import { inProcess, interleave, printTable } from "./measure.mjs";

const FIRST_CALLS = {
  ritenta: "library.retry(work, { maxAttempts: 3 })",
  "p-retry": "library.default(work, { retries: 2 })",
  cockatiel: "library.retry(library.handleAll, { maxAttempts: 2 }).execute(work)",
  "async-retry": "library.default(work, { retries: 2 })",
};

// hrtime leaves the loading of `performance`, which Ritenta needs, inside the measurement.
const startup = (name) => () =>
  inProcess(`
    const work = async () => 1, start = process.hrtime.bigint();
    const library = await import("${name}");
    await ${FIRST_CALLS[name]};
    const elapsed = process.hrtime.bigint() - start;
    console.log(Number(elapsed) / 1e6);`);

function gzipped(name) {
  const stdin = {
    contents: `import * as library from "${name}"; console.log(library);`,
    resolveDir: import.meta.dirname,
  };
  const [bundle] = buildSync({ stdin, bundle: true, minify: true, format: "esm", write: false }).outputFiles;
  return gzipSync(bundle.contents).length / 1000;
}

const results = await interleave(15, Object.fromEntries(Object.keys(FIRST_CALLS).map((name) => [name, startup(name)])));
const rows = Object.entries(results).map(([name, time]) => [name, time, time / results.ritenta, gzipped(name)]);
printTable("Import and first call", ["Package", "ms", "Times Ritenta's", "KB gzip, bundled"], rows);
