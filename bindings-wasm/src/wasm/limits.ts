import * as glue from "#glue/limits";
import module from "#wasm/limits";
import { addPart, lazy, registersOf } from "./instance.js";

type Replicated = "bench" | "breaker" | "budget" | "pacer";
type Name = Replicated | `${Replicated}Replica` | "hedger" | "link" | "inheritance" | "position";

/** The shared objects and their fleets, with their registers. */
export const limitsPart = lazy(() => {
  const wasm = addPart(module, glue);
  return { wasm, ...registersOf<Name>(wasm.layout) };
});

export type LimitsPart = ReturnType<typeof limitsPart>;
