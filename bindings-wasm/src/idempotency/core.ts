// The receiver's wasm module, instantiated on first use.

import * as wasm from "#glue/receiver";
import { compile, loader } from "#loader";
import module from "#wasm/receiver";
import { registry } from "../registry.js";

function instantiate() {
  wasm.initSync({ module: compile(module) });
  registry.loader = loader;
  const [maxRequest, maxResult, storeRetryAfter]: [number, number, number] = wasm.limits();
  return { wasm, maxRequest, maxResult, storeRetryAfter };
}

let instance: ReturnType<typeof instantiate> | undefined;

export function core(): ReturnType<typeof instantiate> {
  instance ??= instantiate();
  return instance;
}
