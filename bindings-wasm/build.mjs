// Writes lib/ from src/, and from the wasm, glue and declarations that `cargo xtask dist npm` puts in target/.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { build } from "esbuild";

const here = (path) => join(import.meta.dirname, path);
const lib = (path) => here(`../lib/${path}`);

/** Each entry, and the wasm module that it holds. */
const ENTRIES = { index: "client", idempotency: "receiver", opentelemetry: undefined, testing: undefined };
/** The ending of a bundle's name, its format and its loader. */
const PLAIN = [
  ["js", "esm", "inline"],
  ["cjs", "cjs", "inline"],
];
const EDGE = [
  ["workerd.js", "esm", "workerd"],
  ["edge-light.js", "esm", "edge-light"],
];

const binaryen = (tool, ...flags) => execFileSync(here(`../node_modules/.bin/${tool}`), flags);

binaryen("wasm-as", here("src/loaders/decoder.wat"), "-o", here("target/decoder.wasm"));
const decoder = [...readFileSync(here("target/decoder.wasm"))];
/** The alphabet that decoder.wat reads. */
const [FIRST, SYMBOLS, PAIRED] = [35, 92, 90];

/** The constant `WASM`, which src/loaders/inline.ts decodes. */
function inlined(bytes) {
  const counts = new Array(256).fill(0);
  for (const byte of bytes) counts[byte]++;
  const bytesByRank = [...counts.keys()].sort((a, b) => counts[b] - counts[a]);
  const spellings = [];
  for (const [rank, byte] of bytesByRank.entries()) {
    const pair = [PAIRED + Math.floor((rank - PAIRED) / SYMBOLS), (rank - PAIRED) % SYMBOLS];
    spellings[byte] = String.fromCharCode(...(rank < PAIRED ? [rank] : pair).map((symbol) => FIRST + symbol));
  }
  return JSON.stringify({
    decoder,
    bytesByRank,
    length: bytes.length,
    text: Array.from(bytes, (byte) => spellings[byte]).join(""),
  });
}

/** Optimises a module and shortens its import and export names. Gives its bytes, and writes the glue to match. */
function shrink(name) {
  const [input, output, renames] = [`${name}_bg.wasm`, `${name}.wasm`, `${name}.names`].map((file) =>
    here(`target/${file}`),
  );
  if (!(statSync(renames, { throwIfNoEntry: false })?.mtimeMs > statSync(input).mtimeMs)) {
    const passes = ["-Oz", "--flatten", "--rereloop", "-Oz", "-Oz", "--minify-imports-and-exports-and-modules"];
    const flags = [input, "--zero-filled-memory", "--strip-target-features", ...passes, "-o", output];
    writeFileSync(renames, binaryen("wasm-opt", ...flags));
  }
  const { imports, exports } = JSON.parse(readFileSync(renames, "utf8"));
  const short = new Map([...imports, ...exports].map((names) => names.slice(-2)));
  const glue = readFileSync(here(`target/${name}.js`), "utf8")
    .replace(/(?<=\b(?:wasm|exports)\.)\w+|\w+(?=: function\()/g, (long) => short.get(long) ?? long)
    .replace(`"./${name}_bg.js":`, "a:")
    .replace(", __wbg_init as default", "");
  writeFileSync(here(`target/${name}.glue.js`), glue);
  return readFileSync(output);
}

function resolver(wasm, loader) {
  const targets = {
    "#client": { path: here("target/client.glue.js") },
    "#receiver": { path: here("target/receiver.glue.js") },
    "#loader": { path: here(`src/loaders/${loader}.ts`) },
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
const copied = new Set();

for (const [entry, wasm] of Object.entries(ENTRIES)) {
  const bytes = wasm && shrink(wasm);
  for (const [ending, format, loader] of wasm ? [...PLAIN, ...EDGE] : PLAIN) {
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
      banner: { js: wasm && loader === "inline" ? `"use strict";const WASM=${inlined(bytes)};` : "" },
      external: ["@opentelemetry/api"],
      define: { BUILD: JSON.stringify(digest.slice(0, 16)) },
      plugins: [resolver(wasm, loader)],
    });
  }
  if (wasm) writeFileSync(lib(`${wasm}.wasm`), bytes);
  // One set of declarations serves both module systems, so a Policy has one type however it was imported.
  copyTypes(`${entry}.d.ts`, copied);
  writeFileSync(lib(`${entry}.d.ts`), `export * from "./types/${entry}.js";\n`);
}
writeFileSync(lib("types/package.json"), '{ "type": "commonjs" }\n');
