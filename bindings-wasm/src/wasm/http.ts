import * as glue from "#glue/http";
import module from "#wasm/http";
import { addPart, lazy } from "./instance.js";

/** What is particular to HTTP requests, and to the routes that answer for them. */
export const httpPart = lazy(() => addPart(module, glue));
