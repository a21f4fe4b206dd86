import assert from "node:assert/strict";
import { test } from "node:test";
import { contention } from "../target/contention.js";

const EXPECTED = {
  "No backoff": [2423, 2028],
  Exponential: [1856, 63426],
  "Equal jitter": [812, 6591],
  "Full jitter": [796, 4887],
  // Ritenta draws inside the cap and AWS clamps to it, so this row is from a separate model of Ritenta's draw.
  Decorrelated: [1005, 4220],
};
const rows = contention(60);

for (const [name, [calls, time]] of Object.entries(EXPECTED)) {
  test(`${name} is within 5% of the expected calls and 10% of the time`, () => {
    const { ours } = rows.find((row) => row.name === name);
    assert.ok(Math.abs(ours.calls / calls - 1) <= 0.05, `${ours.calls} calls`);
    assert.ok(Math.abs(ours.time / time - 1) <= 0.1, `${ours.time} ms`);
  });
}
