import assert from "node:assert/strict";
import { test } from "node:test";
import { checkScenario, faults, project, run, served, tool } from "./consumer.mjs";
import { installed, startWorkerd } from "./workerd.mjs";

const { RITENTA_NODE_24: node24, RITENTA_DENO: deno, RITENTA_BUN: bun, CHROMIUM } = process.env;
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
    const address = await startWorkerd(t, { main: { file: "worker.mjs" } }, flags);
    await checkScenario(served(address), { loader: "workerd" });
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
