import * as ritenta from "ritenta";
import * as aiSdk from "ritenta/ai-sdk";
import * as idempotency from "ritenta/idempotency";
import { scenario } from "./scenario.mjs";

export const run = (url) => scenario({ ...ritenta, ...aiSdk, ...idempotency }, url);
