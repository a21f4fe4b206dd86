import * as glue from "#glue/streams";
import module from "#wasm/streams";
import { addPart, core, lazy } from "./instance.js";
import { registersAt } from "./register.js";

/** The readers of streams, with their registers. */
export const streamsPart = lazy(() => {
  const wasm = addPart(module, glue);
  return { wasm, ...registersAt<"progress" | "scanner">(core().memory, wasm.layout()) };
});
