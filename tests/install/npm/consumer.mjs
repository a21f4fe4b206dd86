// project/, as xtask copied it out of the checkout and installed the tarball into it, and what it must report.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { after } from "node:test";
import { promisify } from "node:util";
import { startFaults } from "../../../bindings-wasm/tests/services.mjs";

export const project = process.env.RITENTA_PROJECT;
export const tool = (name) => join(project, "node_modules/.bin", name);

export const faults = await startFaults();
after(faults.stop);

export async function run(program, flags, { env, ...options } = {}) {
  const quiet = {
    NEXT_TELEMETRY_DISABLED: "1",
    DENO_NO_UPDATE_CHECK: "1",
    DO_NOT_TRACK: "1",
    NO_COLOR: "1",
    NODE_TEST_CONTEXT: undefined,
  };
  const settings = { cwd: project, env: { ...process.env, ...quiet, ...env }, ...options };
  return promisify(execFile)(program, flags, settings).catch((error) =>
    assert.fail(`${error.message}\n${error.stdout}`),
  );
}

/** `outcomeFor` is given the URL that scenario.mjs calls. */
export async function checkScenario(outcomeFor, { loader }) {
  const headers = { "access-control-allow-origin": "*" };
  const script = await faults.replies({ status: 429, headers }, { headers });
  const expected = {
    loaders: [loader, loader],
    fetched: "ok",
    calls: 7,
    reason: "attempts",
    keyless: 400,
    generated: "spare",
    waits: [394.729],
  };
  assert.deepEqual(await outcomeFor(script.url), expected);
  assert.deepEqual(
    (await script.requests()).map(({ body }) => atob(body)),
    ["hello", "hello"],
  );
}

export const served = (address) => async (url) => (await fetch(`${address}?url=${url}`)).json();
