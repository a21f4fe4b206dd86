import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { project, run, tool } from "./consumer.mjs";

const tarball = process.env.RITENTA_TARBALL;
const installed = (path) => readFileSync(join(project, "node_modules/ritenta", path));

const ceilings = JSON.parse(readFileSync(process.env.RITENTA_CEILINGS));
const parts = ["base", "batch", "http", "limits", "plans", "streams"].map((part) => `lib/${part}.wasm`);

function testCeiling(name, measure) {
  test(`${name} is under its ceiling`, (t) => {
    const size = measure().reduce((sum, bytes) => sum + gzipSync(bytes).length, 0);
    t.diagnostic(`${name}: ${size} bytes, of at most ${ceilings[name]}`);
    assert.ok(size <= ceilings[name], `${size} bytes`);
  });
}

for (const [name, imported] of [
  ["RetryError", "{ RetryError as used }"],
  ["retry", "{ retry as used }"],
  ["everything", "* as used"],
]) {
  testCeiling(`Browser, gzip: ${name}`, () => bundle(`import ${imported} from "ritenta"; console.log(used);`));
}
testCeiling("Browser, gzip: retry and createFetch", () =>
  bundle(`import { retry, createFetch } from "ritenta"; console.log(retry, createFetch);`),
);
testCeiling("Workers, gzip: everything", () => ["lib/index.workerd.js", ...parts].map(installed));

function bundle(input) {
  const code = execFileSync(tool("esbuild"), ["--bundle", "--minify"], { input, cwd: project });
  assert.match(`${code}`, /RetryError/);
  return [code];
}

test("it installs no other package, runs no script, and its main entry holds no store", () => {
  const { dependencies, scripts, peerDependencies, peerDependenciesMeta } = JSON.parse(installed("package.json"));
  assert.deepEqual([dependencies, scripts], [undefined, undefined]);
  for (const peer of Object.keys(peerDependencies)) assert.equal(peerDependenciesMeta[peer]?.optional, true, peer);
  assert.ok(!existsSync(join(project, "node_modules/better-sqlite3")));
  assert.match(`${installed("lib/receiver.wasm")}`, /ritenta_idempotency/);
  assert.doesNotMatch([...parts, "lib/index.cjs"].map(installed).join(), /ritenta_idempotency/);
});

test("publint finds nothing", () => run(tool("publint"), ["run", tarball, "--strict"]));

test("the types resolve under every module resolution", () => run(tool("attw"), [tarball, "--no-definitely-typed"]));

test("a strict consumer compiles as ESM, as CommonJS and for a bundler", async () => {
  for (const ending of ["mts", "cts"]) copyFileSync(join(project, "types.ts"), join(project, `types.${ending}`));
  const strict = ["--noEmit", "--strict", "--exactOptionalPropertyTypes", "--target", "es2022"];
  await run(tool("tsc"), [...strict, "--module", "node16", "types.mts", "types.cts"]);
  await run(tool("tsc"), [...strict, "--module", "preserve", "types.ts"]);
});
