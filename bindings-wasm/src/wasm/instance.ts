// The base of the wasm module, and the way to add a part to it. Each is instantiated on first use.
import * as baseGlue from "#glue/base";
import * as imports from "#glue/imports";
import { compile, loader } from "#loader";
import base from "#wasm/base";
import type { Kind, Reason, WaitSource } from "../base/option-types.js";
import { watchTimedAborts } from "../platform.js";
import { registry } from "../registry.js";
import { type Layout, Register } from "./register.js";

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

type Export = (...parts: unknown[]) => unknown;

export const compiledBase = lazy(() => compile(base));

export const instantiate = (module: WebAssembly.Module, glue: object, base: WebAssembly.Exports): WebAssembly.Exports =>
  new WebAssembly.Instance(module, { "./client_bg.js": glue as WebAssembly.ModuleImports, base }).exports;

/** The base, and the parts that have been added. */
const modules = new Set<WebAssembly.Module>();
const registerSets: [layout: () => Layout<string>, registers: Record<string, Register>][] = [];
/** The exports of the present instances, and the same as the glue has them, with each function behind a guard. */
let exported: WebAssembly.Exports = {};
const guarded: Record<string, unknown> = {};
/** Whether something was thrown through the instances, such as a stack overflow. That leaves their stack in disorder. */
let isBroken = false;

function guard(name: string): Export {
  let [owner, call] = [exported, exported[name] as Export];
  return (...parts) => {
    try {
      if (isBroken) replaceInstances();
      if (owner !== exported) [owner, call] = [exported, exported[name] as Export];
      return call(...parts);
    } catch (error) {
      isBroken = true;
      throw error;
    }
  };
}

function add(module: WebAssembly.Module): void {
  const exports = instantiate(module, imports, exported);
  exported = { ...exported, ...exports };
  for (const name in exports) guarded[name] = typeof exports[name] === "function" ? guard(name) : exports[name];
  imports.__wbg_set_wasm(guarded);
  (exports.__wbindgen_start as Export | undefined)?.();
  modules.add(module);
}

/** All state is JavaScript's, but for what is in the registers, so new instances can take over from broken ones. */
function replaceInstances(): void {
  // Growing a memory empties the views of it, so the glue makes new ones.
  (exported.memory as WebAssembly.Memory).grow(0);
  for (const module of modules) add(module);
  isBroken = false;
  for (const [layout, registers] of registerSets) {
    for (const [name, address] of layout()) registers[name]?.moveTo(exported.memory as WebAssembly.Memory, address);
  }
}

/** The registers that this function of the wasm module lists. */
export function registersOf<Name extends string>(layout: () => Layout<Name>): Record<Name, Register> {
  const registers = Object.fromEntries(
    layout().map(([name, address, size]) => [name, new Register(exported.memory as WebAssembly.Memory, address, size)]),
  );
  registerSets.push([layout, registers]);
  return registers as Record<Name, Register>;
}

export const core = lazy(() => {
  if (modules.size === 0) add(compiledBase());
  registry.loader = loader;
  if (loader === "inline") watchTimedAborts();
  const wasm = { ...baseGlue };
  return { wasm, ...registersOf<"policy" | "run" | "call" | "finding" | "output">(wasm.layout) };
});

export type Core = ReturnType<typeof core>;

export const constants = lazy(() => core().wasm.constants() as Constants);

/** Adds a part to the base, whose memory and code it shares. Gives its functions. */
export function addPart<Glue>(module: unknown, glue: Glue): Glue {
  core();
  if (isBroken) replaceInstances();
  add(compile(module));
  return { ...glue };
}
