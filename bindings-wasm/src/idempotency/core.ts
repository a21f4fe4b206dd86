// The receiver's wasm module, instantiated on first use.
import { compile, loader } from "#loader";
import * as wasm from "#receiver";
import { registry } from "../registry.js";

function instantiate() {
  wasm.initSync({ module: compile() });
  registry.loader = loader;
  const [maxRequest, maxResult, storeRetryAfter]: [number, number, number] = wasm.limits();
  return { wasm, maxRequest, maxResult, storeRetryAfter };
}

let instance: ReturnType<typeof instantiate> | undefined;

export function core(): ReturnType<typeof instantiate> {
  instance ??= instantiate();
  return instance;
}
