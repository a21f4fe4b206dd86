import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { project, run, tool } from "./consumer.mjs";

const tarball = process.env.RITENTA_TARBALL;
const installed = (path) => readFileSync(join(project, "node_modules/ritenta", path));

test("the main entry is at most 205 KB gzip, wasm included, with every loader that is downloaded", (t) => {
  for (const files of [["index.cjs"], ["index.workerd.js", "client.wasm"], ["index.edge-light.js", "client.wasm"]]) {
    const size = files.reduce((sum, file) => sum + gzipSync(installed(`lib/${file}`)).length, 0);
    t.diagnostic(`${files.join(" and ")}: ${size} bytes`);
    assert.ok(size <= 205_000, `${files}: ${size} bytes`);
  }
});

for (const [names, most] of [
  ["RetryError", 3000],
  ["retry, createFetch", 198_000],
]) {
  test(`a browser's bundle of ${names} is under ${most} bytes gzip`, () => {
    const input = `import { ${names} } from "ritenta"; console.log(${names});`;
    const bundle = execFileSync(tool("esbuild"), ["--bundle", "--minify"], { input, cwd: project });
    assert.match(`${bundle}`, /RetryError/);
    assert.ok(gzipSync(bundle).length < most, `${gzipSync(bundle).length} bytes`);
  });
}

test("it installs no other package, runs no script, and its main entry holds no store", () => {
  const { dependencies, scripts } = JSON.parse(installed("package.json"));
  assert.deepEqual([dependencies, scripts], [undefined, undefined]);
  for (const driver of ["pg", "better-sqlite3"]) assert.ok(!existsSync(join(project, "node_modules", driver)));
  assert.match(`${installed("lib/receiver.wasm")}`, /ritenta_idempotency/);
  assert.doesNotMatch(`${installed("lib/client.wasm")}${installed("lib/index.cjs")}`, /ritenta_idempotency/);
});

test("publint finds nothing", () => run(tool("publint"), ["run", tarball, "--strict"]));

test("the types resolve under every module resolution", () => run(tool("attw"), [tarball, "--no-definitely-typed"]));

test("a strict consumer compiles as ESM, as CommonJS and for a bundler", async () => {
  for (const ending of ["mts", "cts"]) copyFileSync(join(project, "types.ts"), join(project, `types.${ending}`));
  const strict = ["--noEmit", "--strict", "--exactOptionalPropertyTypes", "--target", "es2022"];
  await run(tool("tsc"), [...strict, "--module", "node16", "types.mts", "types.cts"]);
  await run(tool("tsc"), [...strict, "--module", "preserve", "types.ts"]);
});
