// Writes schema/, and lib/ from src/ and from the wasm, glue and declarations that `cargo xtask dist npm` puts in target/.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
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

const bundle = (wasm, format, loader, options) =>
  build({
    bundle: true,
    format,
    platform: format === "cjs" ? "node" : "neutral",
    target: "es2022",
    minify: true,
    // Its build for Node imports worker_threads, which inflating does not need.
    alias: { fflate: "fflate/browser" },
    // An entry that imports the main one by its name shares its wasm, under whichever loader the runtime picks.
    external: ["@opentelemetry/api", "ritenta"],
    define: Object.fromEntries(Object.entries(constants).map(([name, value]) => [name, JSON.stringify(value)])),
    plugins: [resolver(wasm, loader)],
    ...options,
  });

/** For browsers, each module that the main entry exports has its own file, so that a bundler can leave it out. */
async function bundleApart(bytes) {
  const [index, text] = [here("src/index.ts"), here("target/client.inline.js")];
  const modules = [...readFileSync(index, "utf8").matchAll(/^export \{.* from "(.*)\.js"/gm)];
  writeFileSync(text, `${inlined(bytes, "inline")}export { WASM };`);
  const entryPoints = modules.map(([, path]) => here(`src/${path}.ts`));
  await bundle("client", "esm", "inline", { entryPoints, outdir: lib("browser"), splitting: true, inject: [text] });
  await build({ entryPoints: [index], outdir: lib("browser") });
}

for (const [entry, wasm] of Object.entries(ENTRIES)) {
  const bytes = wasm && optimised(wasm);
  for (const [ending, format, loader] of wasm ? [...PLAIN, ...BY_RUNTIME] : PLAIN) {
    if (entry === "index" && ending === "js") await bundleApart(bytes);
    else {
      await bundle(wasm, format, loader, {
        entryPoints: [here(`src/${entry}.ts`)],
        outfile: lib(`${entry}.${ending}`),
        // Node prints the line that an uncaught error came from, so lines are short and the wasm has its own.
        lineLimit: 300,
        banner: { js: wasm ? inlined(bytes, loader) : "" },
      });
    }
  }
  if (wasm) writeFileSync(lib(`${wasm}.wasm`), bytes);
  // One set of declarations serves both module systems, so a Policy has one type however it was imported.
  copyTypes(`${entry}.d.ts`, copied);
  writeFileSync(lib(`${entry}.d.ts`), `export * from "./types/${entry}.js";\n`);
}
writeFileSync(lib("types/package.json"), '{ "type": "commonjs" }\n');
for (const file of ["postgres.sql", "sqlite.sql"]) cpSync(here(`../core/schema/${file}`), here(`../schema/${file}`));
