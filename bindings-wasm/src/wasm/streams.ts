import * as glue from "#glue/streams";
import module from "#wasm/streams";
import { addPart, lazy, registersOf } from "./instance.js";

/** The readers of streams, with their registers. */
export const streamsPart = lazy(() => {
  const wasm = addPart(module, glue);
  return { wasm, ...registersOf<"progress" | "scanner">(wasm.layout) };
});
