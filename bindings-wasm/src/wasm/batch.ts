import * as glue from "#glue/batch";
import module from "#wasm/batch";
import { addPart, lazy } from "./instance.js";

/** The batch machine. */
export const batchPart = lazy(() => addPart(module, glue));
