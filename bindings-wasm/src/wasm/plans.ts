import * as glue from "#glue/plans";
import module from "#wasm/plans";
import { addPart, lazy } from "./instance.js";

/** What only a kept `Policy` needs. */
export const plansPart = lazy(() => addPart(module, glue));
