// The batch machine. It lives on the wasm heap, which is lost when the calls' instances are replaced. So batches have
// instances of their own, of the same compiled code.

import * as glue from "#glue/batch";
import * as imports from "#glue/batch_imports";
import { compile } from "#loader";
import module from "#wasm/batch";
import { compiledBase, instantiate, lazy } from "./instance.js";
import { type Layout, Register } from "./register.js";

export const batchPart = lazy(() => {
  const base = instantiate(compiledBase(), imports, {});
  const exported = { ...base, ...instantiate(compile(module), imports, base) };
  imports.__wbg_set_wasm(exported);
  (base.__wbindgen_start as () => void)();
  const [, address, size] = (glue.layout() as Layout<string>).find(([name]) => name === "call") as Layout<string>[0];
  return { Batch: glue.Batch, call: new Register(base.memory as WebAssembly.Memory, address, size) };
});
