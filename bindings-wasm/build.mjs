// Writes schema/, and lib/ from src/ and from the wasm, glue and declarations that `cargo xtask dist npm` puts in target/.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { deflateRawSync } from "node:zlib";
import { build } from "esbuild";

const here = (path) => join(import.meta.dirname, path);
const lib = (path) => here(`../lib/${path}`);

/** Each entry, and the wasm modules that it holds. */
const ENTRIES = {
  index: ["base", "batch", "http", "limits", "plans", "streams"],
  idempotency: ["receiver"],
  "ai-sdk": [],
  opentelemetry: [],
  redis: [],
  testing: [],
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

/** The module as the text that a loader compiles. */
function textOf(name, loader) {
  return (loader === "node" ? optimised(name) : deflateRawSync(optimised(name), { level: 9 })).toString("base64");
}

/** Node prints the line that an uncaught error came from, so each module has a line of its own before the code. */
function banner(modules, loader) {
  if (modules.length === 0 || loader === "workerd" || loader === "edge-light") return "";
  return ['"use strict";', ...modules.map((name) => `const WASM_${name}="${textOf(name, loader)}";`)].join("\n");
}

/** `#wasm/NAME` is what the loader needs of that module. `isApart` puts its text there, and not in the banner. */
function resolver(loader, isApart) {
  const setup = (bundler) => {
    const last = (path) => path.split("/").at(-1);
    bundler.onResolve({ filter: /^#loader$/ }, () => ({ path: here(`src/wasm/loaders/${loader}.ts`) }));
    bundler.onResolve({ filter: /^#glue\// }, ({ path }) => ({ path: here(`target/${last(path)}.js`) }));
    bundler.onResolve({ filter: /^#wasm\// }, ({ path }) => {
      if (loader === "inline" || loader === "node") return { path: last(path), namespace: "wasm" };
      return { path: `./${last(path)}.wasm${loader === "edge-light" ? "?module" : ""}`, external: true };
    });
    bundler.onLoad({ filter: /./, namespace: "wasm" }, ({ path }) => ({
      contents: `export default ${isApart ? `"${textOf(path, loader)}"` : `WASM_${path}`}`,
    }));
  };
  return { name: "ritenta", setup };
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

const bundle = (format, loader, options) =>
  build({
    bundle: true,
    format,
    platform: format === "cjs" ? "node" : "neutral",
    target: "es2022",
    minify: true,
    legalComments: "inline",
    // Its build for Node imports worker_threads, which inflating does not need.
    alias: { fflate: "fflate/browser" },
    // An entry that imports the main one by its name shares its wasm, under whichever loader the runtime picks.
    external: ["@opentelemetry/api", "cloudflare:workers", "ritenta"],
    define: Object.fromEntries(Object.entries(constants).map(([name, value]) => [name, JSON.stringify(value)])),
    plugins: [resolver(loader, options.splitting)],
    ...options,
  });

/** For browsers, each module that the main entry exports has its own file, so that a bundler can leave it out. */
async function bundleApart() {
  const index = here("src/index.ts");
  const modules = [...readFileSync(index, "utf8").matchAll(/^export \{.* from "(.*)\.js"/gm)];
  const entryPoints = modules.map(([, path]) => here(`src/${path}.ts`));
  await bundle("esm", "inline", { entryPoints, outdir: lib("browser"), splitting: true });
  await build({ entryPoints: [index], outdir: lib("browser") });
}

for (const [entry, modules] of Object.entries(ENTRIES)) {
  for (const [ending, format, loader] of modules.length > 0 ? [...PLAIN, ...BY_RUNTIME] : PLAIN) {
    if (entry === "index" && ending === "js") await bundleApart();
    else {
      await bundle(format, loader, {
        entryPoints: [here(`src/${entry}.ts`)],
        outfile: lib(`${entry}.${ending}`),
        lineLimit: 300,
        banner: { js: banner(modules, loader) },
      });
    }
  }
  for (const name of modules) writeFileSync(lib(`${name}.wasm`), optimised(name));
  // One set of declarations serves both module systems, so a Policy has one type however it was imported.
  copyTypes(`${entry}.d.ts`, copied);
  writeFileSync(lib(`${entry}.d.ts`), `export * from "./types/${entry}.js";\n`);
}
writeFileSync(lib("types/package.json"), '{ "type": "commonjs" }\n');
for (const file of ["postgres.sql", "sqlite.sql"]) cpSync(here(`../core/schema/${file}`), here(`../schema/${file}`));
