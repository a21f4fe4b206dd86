// The wasm module, instantiated on first use.
import * as wasm from "#client";
import { compile, loader } from "#loader";
import type { WaitSource } from "../base/option-types.js";
import { watchTimedAborts } from "../platform.js";
import { registry } from "../registry.js";
import { Register } from "./register.js";

interface Constants {
  readonly maxCauses: number;
  /** How much of an error's body is read, and for how long. */
  readonly bodyLimit: number;
  readonly bodyTimeout: number;
  /** How long a request that was given up on is remembered, in case an SDK sends it again. */
  readonly sdkMemory: number;
  /** The sources of waits, by their numbers. */
  readonly sources: readonly WaitSource[];
}

type Name =
  | `${"bench" | "breaker" | "budget" | "pacer"}Replica`
  | "policy"
  | "run"
  | "call"
  | "outerCost"
  | "budget"
  | "breaker"
  | "pacer"
  | "bench"
  | "hedger"
  | "link"
  | "progress"
  | "scanner";

function instantiate() {
  wasm.initSync({ module: compile() });
  registry.loader = loader;
  if (loader === "inline") watchTimedAborts();
  const [memory, outputAddress, standingAddress, places]: [
    WebAssembly.Memory,
    number,
    number,
    [Name, number, number][],
  ] = wasm.layout();
  const entries = places.map(([name, address, size]) => [name, new Register(memory, address, size)]);
  // A view is emptied when the memory grows.
  let [numbers, standing] = [new Float64Array(0), new Float64Array(0)];
  return {
    wasm,
    ...(Object.fromEntries(entries) as Record<Name, Register>),
    ...(wasm.constants() as Constants),
    /** One of the numbers that the call machine wrote beside its last action. A negative one is absent. */
    output(index: 0 | 1 | 2): number {
      if (numbers.length === 0) numbers = new Float64Array(memory.buffer, outputAddress, 3);
      return numbers[index] as number;
    },
    /** Says where the call stands in the queue of the pacer that is being lent. */
    setStanding(ahead: number, others: number): void {
      if (standing.length === 0) standing = new Float64Array(memory.buffer, standingAddress, 2);
      standing[0] = ahead;
      standing[1] = others;
    },
  };
}

export type Core = ReturnType<typeof instantiate>;
let instance: Core | undefined;

export function core(): Core {
  instance ??= instantiate();
  return instance;
}
