// Checks and compiles TypeScript beside the installed package, with the repository's own tools.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const here = (path) => join(import.meta.dirname, path);

/** Gives the path of each as JavaScript. `ambient` declares the names that the code uses without importing them. */
export function writeModules(name, sources, ambient = "") {
  const folder = here(`../target/${name}`);
  mkdirSync(folder, { recursive: true });
  const files = sources.map((_, index) => `${index}.mts`);
  for (const [index, source] of sources.entries()) writeFileSync(join(folder, files[index]), source);
  writeFileSync(join(folder, "ambient.d.ts"), ambient);
  const compilerOptions = { module: "nodenext", target: "es2023", strict: true, skipLibCheck: true, types: ["node"] };
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions, files: [...files, "ambient.d.ts"] }));
  const { status, stdout } = spawnSync(here("../../../node_modules/.bin/tsc"), ["-p", folder], { encoding: "utf8" });
  assert.equal(status, 0, stdout);
  return files.map((file) => join(folder, file.replace(".mts", ".mjs")));
}
