import * as ritenta from "ritenta";
import * as idempotency from "ritenta/idempotency";
import { scenario } from "./scenario.mjs";

export const run = (url) => scenario(ritenta, idempotency, url);
