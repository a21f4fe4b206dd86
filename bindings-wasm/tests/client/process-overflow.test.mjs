import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";

test("a stack overflow fails only the calls that it strikes", () => {
  const { status, stderr } = spawnSync(process.execPath, [`${import.meta.dirname}/overflow.mjs`], {
    maxBuffer: Infinity,
  });
  assert.equal(status, 0, `${stderr}`.slice(-2000));
});
