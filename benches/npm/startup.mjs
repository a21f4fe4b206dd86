// The time from before the import to after the first call, in a new process, and the size of what is imported.
import { execFileSync } from "node:child_process";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";
import { interleave, printTable } from "./measure.mjs";

const PACKAGES = ["ritenta", "p-retry", "cockatiel", "async-retry"];
const OURS = "{ retry as library, createFetch as fetch }";
const startup = (name) => () => Number(execFileSync(process.execPath, [`${import.meta.dirname}/first-call.mjs`, name]));

function gzipped(name) {
  const stdin = {
    contents: `import ${name === "ritenta" ? OURS : "* as library"} from "${name}"; console.log(library, fetch);`,
    resolveDir: import.meta.dirname,
  };
  const [bundle] = buildSync({ stdin, bundle: true, minify: true, format: "esm", write: false }).outputFiles;
  return gzipSync(bundle.contents).length / 1000;
}

const results = await interleave(15, Object.fromEntries(PACKAGES.map((name) => [name, startup(name)])));
const rows = Object.entries(results).map(([name, time]) => [name, time, time / results.ritenta, gzipped(name)]);
printTable("Import and first call", ["Package", "ms", "Times Ritenta's", "KB gzip, bundled"], rows);
