import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { checkScenario, faults, project, run, served, tool } from "./consumer.mjs";

const { RITENTA_NODE_24: node24, RITENTA_DENO: deno, RITENTA_BUN: bun, CHROMIUM } = process.env;
const installed = createRequire(`${project}/`);
const printed =
  (program, ...flags) =>
  async (url) =>
    JSON.parse((await run(program, [...flags, url])).stdout);

for (const [name, node] of [
  [`Node ${process.versions.node}`, process.execPath],
  ["Node 24", node24],
]) {
  for (const script of ["script.mjs", "script.cjs"]) {
    test(`${name} runs ${script}`, { skip: !node }, () => checkScenario(printed(node, script), { loader: "inline" }));
  }
}

test("Deno runs it", { skip: !deno }, () =>
  checkScenario(printed(deno, "run", "--no-lock", "--cached-only", "--allow-net=127.0.0.1", "script.mjs"), {
    loader: "inline",
  }),
);

for (const script of ["script.mjs", "script.cjs"]) {
  test(`Bun runs ${script}`, { skip: !bun }, () =>
    checkScenario(printed(bun, "run", "--no-install", script), { loader: "inline" }),
  );
}

for (const flags of [["nodejs_compat"], []]) {
  test(`workerd runs it, with the flags [${flags}]`, async (t) => {
    const bundling = { bundle: true, format: "esm", conditions: ["workerd"], loader: { ".wasm": "copy" } };
    const outdir = join(project, "worker");
    await installed("esbuild").build({ ...bundling, entryPoints: [join(project, "worker.mjs")], outdir });
    const wasm = readdirSync(outdir).filter((file) => file.endsWith(".wasm"));
    const modules = [["worker.js", "esModule"], ...wasm.map((file) => [file, "wasm"])].map(
      ([file, type]) => `(name = "${file}", ${type} = embed "${file}")`,
    );
    writeFileSync(
      join(outdir, "config.capnp"),
      `using Workerd = import "/workerd/workerd.capnp";
      const config :Workerd.Config = (
        services = [
          (name = "main", worker = (modules = [${modules}], compatibilityDate = "2025-10-01", compatibilityFlags = ${JSON.stringify(flags)})),
          (name = "internet", network = (allow = ["127.0.0.1/32"])),
        ],
        sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "main")],
      );`,
    );
    const stdio = ["ignore", "inherit", "inherit", "pipe"];
    const workerd = spawn(installed("workerd").default, ["serve", "config.capnp", "--control-fd=3"], {
      cwd: outdir,
      stdio,
    });
    t.after(() => workerd.kill("SIGKILL"));
    const { port } = JSON.parse(await once(workerd.stdio[3], "data"));
    await checkScenario(served(`http://127.0.0.1:${port}`), { loader: "workerd" });
  });
}

test("a page built by Vite runs it in Chromium", async (t) => {
  const { build, preview } = await import(installed.resolve("vite"));
  await build({ root: project, logLevel: "error" });
  const server = await preview({ root: project, preview: { host: "127.0.0.1", port: 0 } });
  t.after(() => server.close());
  const browser = await installed("playwright-core").chromium.launch({ executablePath: CHROMIUM });
  t.after(() => browser.close());
  const page = await browser.newPage();
  const inPage = (url) => page.goto(`${server.resolvedUrls.local[0]}?url=${url}`).then(() => page.evaluate("result"));
  await checkScenario(inPage, { loader: "inline" });
});

test("Vitest runs it", { skip: !node24 }, async () => {
  assert.match((await run(node24, [tool("vitest"), "run", "timers.vitest"])).stdout, /2 passed/);
});

test("Jest runs it", async () => {
  assert.match((await run(tool("jest"), ["timers.jest"], { env: { DEAD_URL: faults.dead } })).stderr, /2 passed/);
});
