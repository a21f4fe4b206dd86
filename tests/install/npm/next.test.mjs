import assert from "node:assert/strict";
import { cpSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { NEXT_START, startNext, startService } from "../../../bindings-wasm/tests/services.mjs";
import { freePort } from "../../services/lifetime.mjs";
import { checkScenario, faults, project, run, served, tool } from "./consumer.mjs";

const [app, moved] = [join(project, "next"), `${project}-standalone`];

const redis = await startService("redis");
const upstash = await startService("upstash", redis.url);
after(() => Promise.all([redis.stop(), upstash.stop()]));

async function start(standalone) {
  if (!standalone) return startNext([...NEXT_START, "next"], { cwd: project });
  // Moved away, so that it can reach nothing that the build failed to trace.
  cpSync(join(app, ".next/standalone"), moved, { recursive: true, verbatimSymlinks: true });
  return startNext(["next/server.js"], { cwd: moved, env: { HOSTNAME: "127.0.0.1", PORT: await freePort() } });
}

function testRoutes(server) {
  for (const [route, loader] of [
    ["node", "inline"],
    ["pages", "inline"],
    ["edge", "edge-light"],
  ]) {
    test(`the ${route} route runs it with the ${loader} loader`, () =>
      checkScenario(served(`${server().url}/api/${route}`), { loader }));
  }

  test("an edge route shares a limit through Upstash's client", async () => {
    const query = new URLSearchParams({ url: upstash.url, name: crypto.randomUUID() });
    const call = async () => (await fetch(`${server().url}/api/fleet?${query}`)).text();
    assert.deepEqual([await call(), await call()], ["served", "deadline"]);
  });
}

for (const [bundler, standalone] of [
  ["turbopack", false],
  ["turbopack", true],
  ["webpack", false],
  ["webpack", true],
]) {
  describe(`Next.js with ${bundler}, ${standalone ? "standalone" : "with no configuration"}`, () => {
    let server;
    before(async () => {
      if (standalone) writeFileSync(join(app, "next.config.mjs"), 'export default { output: "standalone" };');
      const { stdout, stderr } = await run(tool("next"), ["build", "next", `--${bundler}`]);
      assert.doesNotMatch(stdout + stderr, /node_modules\/ritenta/, "the build has nothing to say about the package");
      server = await start(standalone);
    });
    after(async () => {
      await server?.stop();
      for (const path of [join(app, "next.config.mjs"), moved]) rmSync(path, { recursive: true, force: true });
    });

    // First, since a request to an API route changes how fetch is patched.
    test("a server component's retries get past the memory that holds plain fetch to its first failure", async () => {
      const urls = {};
      for (const name of ["control", "byUrl", "byRequest"])
        urls[name] = (await faults.replies({ status: 503, times: name === "control" ? 1 : 2 }, {})).url;
      const page = await fetch(`${server.url}/memo?${new URLSearchParams(urls)}`);
      assert.match(await page.text(), /<output>503 200 200</);
    });

    test("redirect() and notFound() pass through retry", async () => {
      const statusOf = async (how) => (await fetch(`${server.url}/unwind?how=${how}`, { redirect: "manual" })).status;
      assert.deepEqual([await statusOf("redirect"), await statusOf("notFound")], [307, 404]);
    });

    testRoutes(() => server);
  });
}

describe("next dev", () => {
  let server;
  before(async () => {
    server = await startNext([...NEXT_START.with(1, "dev"), "next"], { cwd: project });
  });
  after(() => server?.stop());
  testRoutes(() => server);
});
