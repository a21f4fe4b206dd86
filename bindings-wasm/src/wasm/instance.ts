// The base of the wasm module, and the way to add a part to it. Each is instantiated on first use.
import * as baseGlue from "#glue/base";
import * as imports from "#glue/imports";
import { compile, loader } from "#loader";
import base from "#wasm/base";
import type { Kind, Reason, WaitSource } from "../base/option-types.js";
import { watchTimedAborts } from "../platform.js";
import { registry } from "../registry.js";
import { registersAt } from "./register.js";

/** Whether a whole call can be made again without repeating an effect. */
export type Repeat = "safe" | "needs-key" | "unsafe";

interface Constants {
  readonly maxCauses: number;
  /** How much of an error's body is read, and for how long. */
  readonly bodyLimit: number;
  readonly bodyTimeout: number;
  /** How long a request that was given up on is remembered, in case an SDK sends it again. */
  readonly sdkMemory: number;
  /** The names of the core's enums, by their numbers. */
  readonly sources: readonly WaitSource[];
  readonly reasons: readonly Reason[];
  readonly kinds: readonly Kind[];
  readonly repeats: readonly Repeat[];
}

/** Gives a function that makes something when it is first called, and then keeps it. */
export function lazy<T>(make: () => T): () => T {
  let made: T | undefined;
  return () => {
    made ??= make();
    return made;
  };
}

/** The exports of the base, and of the parts that have been added. */
let exported: WebAssembly.Exports = {};

function instantiate(module: unknown): void {
  const instance = new WebAssembly.Instance(compile(module), { "./client_bg.js": imports, base: exported });
  exported = { ...exported, ...instance.exports };
  imports.__wbg_set_wasm(exported);
}

export const core = lazy(() => {
  instantiate(base);
  (exported.__wbindgen_start as () => void)();
  registry.loader = loader;
  if (loader === "inline") watchTimedAborts();
  const [wasm, memory] = [{ ...baseGlue }, exported.memory as WebAssembly.Memory];
  return { wasm, memory, ...registersAt<"policy" | "run" | "call" | "finding" | "output">(memory, wasm.layout()) };
});

export type Core = ReturnType<typeof core>;

export const constants = lazy(() => core().wasm.constants() as Constants);

/** Adds a part to the base, whose memory and code it shares. Gives its functions. */
export function addPart<Glue>(module: unknown, glue: Glue): Glue {
  core();
  instantiate(module);
  return { ...glue };
}
