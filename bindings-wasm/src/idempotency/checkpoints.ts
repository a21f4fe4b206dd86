// The records of a batch's items.
import type { Machine } from "#glue/receiver";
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

/** What is stored beside a result. It has a status if the result is the body of a response. */
interface Head {
  readonly target?: string | undefined;
  readonly status?: number;
  readonly headers?: [string, string][];
}

async function encode(value: unknown): Promise<[Head, Uint8Array]> {
  if (!(value instanceof Response)) return [{}, new TextEncoder().encode(JSON.stringify(value, refuseLoss) ?? "null")];
  const body = value.bodyUsed ? new ArrayBuffer(0) : await value.clone().arrayBuffer();
  const headers = [...value.headers].filter(([name]) => name === "content-type" || name === "location");
  return [{ status: value.status, headers }, new Uint8Array(body)];
}

function decode({ status, headers = [] }: Head, result: Uint8Array): unknown {
  if (status === undefined) return JSON.parse(new TextDecoder().decode(result));
  return new Response(result.length > 0 ? (result as BodyInit) : null, { status, headers });
}

export const checkpointsOn = (run: (machine: () => Machine) => Promise<Outcome>): Checkpoints => ({
  check: (name) => checked(() => core().wasm.Machine.recall(name, "")).free(),

  async recall(name, key) {
    const outcome = await run(() => core().wasm.Machine.recall(name, key));
    if (outcome[0] !== "replay") return undefined;
    const [head, result]: [Head, Uint8Array | undefined] = [JSON.parse(outcome[1] ?? "{}"), outcome[2]];
    return result ? { value: decode(head, result), target: head.target } : "failed";
  },

  async record(name, key, value, target) {
    let machine: Machine;
    let kept: unknown;
    try {
      const [head, result] = await encode(value);
      kept = decode(head, result);
      machine = checked(() => core().wasm.Machine.checkpoint(name, key, JSON.stringify({ ...head, target }), result));
    } catch (cause) {
      throw new ResultNotStored({ cause });
    }
    await run(() => machine);
    return kept;
  },

  recordFailure: (name, key) => run(() => core().wasm.Machine.checkpoint(name, key, undefined, undefined)),
});
