// What Ritenta makes of the error that a call throws.
import assert from "node:assert/strict";
import { inspect } from "node:util";
import { reportOf, retry, transient } from "ritenta";
import { rejection } from "../../../bindings-wasm/tests/operations.mjs";

export { listen, startFaults, startProgram, startService } from "../../../bindings-wasm/tests/services.mjs";

/** Makes the call once, as one that is not idempotent, and checks the kind and the wait of its failure. */
export async function fails(call, kind, retryAfter) {
  const error = await rejection(retry(() => call(), { idempotent: false, maxAttempts: 1 }));
  const report = reportOf(error);
  assert.equal(report.kind, kind, inspect(error));
  // An error that nobody knows is `unknown` too, and `transient` tells the two apart.
  if (kind === "unknown") assert.ok(transient(error), inspect(error));
  if (retryAfter) assert.equal(report.retryAfter, retryAfter);
  return error;
}
