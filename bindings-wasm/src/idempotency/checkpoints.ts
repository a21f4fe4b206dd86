// The records of a batch's items.
import type { Machine } from "#receiver";
import { checked } from "../errors.js";
import { core } from "./core.js";
import type { Outcome } from "./driver.js";
import { ResultNotStored } from "./errors.js";
import type { Checkpoints } from "./store.js";

function refuseLoss(_: string, value: unknown): unknown {
  if (value instanceof Map || value instanceof Set) throw new TypeError(`a ${value.constructor.name} would become {}`);
  if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError(`${value} would become null`);
  return value;
}

export const checkpointsOn = (run: (machine: () => Machine) => Promise<Outcome>): Checkpoints => ({
  check: (name) => checked(() => core().wasm.Machine.recall(name, "")).free(),

  async recall(name, key) {
    const outcome = await run(() => core().wasm.Machine.recall(name, key));
    if (outcome[0] !== "replay") return undefined;
    const [, head, result] = outcome;
    if (!result) return "failed";
    return { value: JSON.parse(new TextDecoder().decode(result)), target: JSON.parse(head ?? "{}").target };
  },

  async record(name, key, value, target) {
    const head = target === undefined ? undefined : JSON.stringify({ target });
    let [json, machine]: [string?, Machine?] = [];
    try {
      json = JSON.stringify(value, refuseLoss) ?? "null";
      machine = checked(() => core().wasm.Machine.checkpoint(name, key, head, new TextEncoder().encode(json)));
    } catch (cause) {
      throw new ResultNotStored({ cause });
    }
    await run(() => machine);
    return JSON.parse(json);
  },

  recordFailure: (name, key) => run(() => core().wasm.Machine.checkpoint(name, key, undefined, undefined)),
});
