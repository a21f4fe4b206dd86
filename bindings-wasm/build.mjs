// Writes lib/ from src/, and from the wasm, glue and declarations that `cargo xtask dist npm` puts in target/.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { deflateRawSync } from "node:zlib";
import { build } from "esbuild";

const here = (path) => join(import.meta.dirname, path);
const lib = (path) => here(`../lib/${path}`);

/** Each entry, and the wasm module that it holds. */
const ENTRIES = {
  index: "client",
  idempotency: "receiver",
  "ai-sdk": undefined,
  opentelemetry: undefined,
  redis: undefined,
  testing: undefined,
};
/** The ending of a bundle's name, its format and its loader. */
const PLAIN = [
  ["js", "esm", "inline"],
  ["cjs", "cjs", "inline"],
];
const BY_RUNTIME = [
  ["node.js", "esm", "node"],
  ["node.cjs", "cjs", "node"],
  ["workerd.js", "esm", "workerd"],
  ["edge-light.js", "esm", "edge-light"],
];

/** The module's bytes after wasm-opt, which is slow enough to be skipped while its input is unchanged. */
function optimised(name) {
  const [input, output] = [`${name}_bg.wasm`, `${name}.wasm`].map((file) => here(`target/${file}`));
  if (!(statSync(output, { throwIfNoEntry: false })?.mtimeMs > statSync(input).mtimeMs)) {
    const flags = [input, "-Oz", "--zero-filled-memory", "--strip-target-features", "-o", output];
    execFileSync(process.execPath, [here("../node_modules/binaryen/bin/wasm-opt"), ...flags]);
  }
  return readFileSync(output);
}

function inlined(bytes, loader) {
  if (loader === "node") return `"use strict";const WASM="${bytes.toString("base64")}";`;
  if (loader !== "inline") return "";
  const text = deflateRawSync(bytes, { level: 9 }).toString("base64");
  return `"use strict";/*! Includes fflate, by Arjun Barrett, under the MIT licence. */const WASM="${text}";`;
}

function resolver(wasm, loader) {
  const targets = {
    "#client": { path: here("target/client.js") },
    "#receiver": { path: here("target/receiver.js") },
    "#loader": { path: here(`src/wasm/loaders/${loader}.ts`) },
    "#wasm-module": { path: `./${wasm}.wasm${loader === "edge-light" ? "?module" : ""}`, external: true },
  };
  return { name: "ritenta", setup: (bundler) => bundler.onResolve({ filter: /^#/ }, ({ path }) => targets[path]) };
}

/** The errors have a file of their own, so that a page which only tells them apart bundles no wasm. */
const ERRORS = "PolicyError, RetryError, StreamError";
const errorsApart = {
  name: "errors",
  setup: (bundler) => bundler.onResolve({ filter: /\/errors\.js$/ }, () => ({ path: "./errors.js", external: true })),
};

/** Copies a declaration file and those that it imports, so that nothing internal ships. */
function copyTypes(file, copied) {
  if (copied.has(file)) return;
  copied.add(file);
  cpSync(here(`target/types/${file}`), lib(`types/${file}`));
  for (const [, path] of readFileSync(lib(`types/${file}`), "utf8").matchAll(/from "(\..*)\.js"/g)) {
    copyTypes(join(dirname(file), `${path}.d.ts`), copied);
  }
}

rmSync(lib(""), { recursive: true, force: true });
const digest = createHash("sha256")
  .update(readFileSync(here("target/client_bg.wasm")))
  .digest("hex");
const script = readFileSync(here("../core/schema/fleet.lua"), "utf8");
const constants = {
  BUILD: digest.slice(0, 16),
  FLEET_SCRIPT: script,
  FLEET_SCRIPT_SHA: createHash("sha1").update(script).digest("hex"),
};
const copied = new Set();

for (const [entry, wasm] of Object.entries(ENTRIES)) {
  const bytes = wasm && optimised(wasm);
  for (const [ending, format, loader] of wasm ? [...PLAIN, ...BY_RUNTIME] : PLAIN) {
    await build({
      entryPoints: [here(`src/${entry}.ts`)],
      outfile: lib(`${entry}.${ending}`),
      bundle: true,
      format,
      platform: format === "cjs" ? "node" : "neutral",
      target: "es2022",
      minify: true,
      // Node prints the line that an uncaught error came from, so lines are short and the wasm has its own.
      lineLimit: 300,
      banner: { js: wasm ? inlined(bytes, loader) : "" },
      // Its build for Node imports worker_threads, which inflating does not need.
      alias: { fflate: "fflate/browser" },
      // An entry that imports the main one by its name shares its wasm, under whichever loader the runtime picks.
      external: ["@opentelemetry/api", "ritenta"],
      define: Object.fromEntries(Object.entries(constants).map(([name, value]) => [name, JSON.stringify(value)])),
      plugins: [resolver(wasm, loader), ...(entry === "index" && ending === "js" ? [errorsApart] : [])],
    });
  }
  if (wasm) writeFileSync(lib(`${wasm}.wasm`), bytes);
  // One set of declarations serves both module systems, so a Policy has one type however it was imported.
  copyTypes(`${entry}.d.ts`, copied);
  writeFileSync(lib(`${entry}.d.ts`), `export * from "./types/${entry}.js";\n`);
}
renameSync(lib("index.js"), lib("index.browser.js"));
writeFileSync(lib("index.js"), `export * from "./index.browser.js";\nexport { ${ERRORS} } from "./errors.js";\n`);
await build({ entryPoints: [here("src/errors.ts")], outfile: lib("errors.js"), target: "es2022", minify: true });
writeFileSync(lib("types/package.json"), '{ "type": "commonjs" }\n');
