import type { Limits } from "../call/limits.js";
import { LimitedMachine } from "./machine.js";
import { OwnLoop } from "./own-loop.js";

/** What every shared object brings to the calls and the runs that use it. */
export const limits: Limits = {
  newCall: (setup, terms, takeOver) => new LimitedMachine(setup, terms, takeOver),
  newRun: (owner, rules, run, objects) => new OwnLoop(owner, rules, run, objects),
};
