// The receiver's wasm module, instantiated on first use.
import { compile, loader } from "#loader";
import * as wasm from "#receiver";
import { registry } from "../registry.js";

type Constants = [number, string, string, number, number, number, number, number, number];

function instantiate() {
  wasm.initSync({ module: compile() });
  registry.loader = loader;
  const [
    format,
    sqlite,
    postgres,
    maxScope,
    maxRequest,
    maxResult,
    purgeBatch,
    purgeEvery,
    storeRetryAfter,
  ]: Constants = wasm.constants();
  const limits = { maxScope, maxRequest, maxResult };
  return { wasm, format, schema: { sqlite, postgres }, ...limits, purgeBatch, purgeEvery, storeRetryAfter };
}

let instance: ReturnType<typeof instantiate> | undefined;

export function core(): ReturnType<typeof instantiate> {
  instance ??= instantiate();
  return instance;
}
