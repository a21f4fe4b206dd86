import { core, STATE } from "./core.js";
import { badOption, checked } from "./errors.js";
import { showAs } from "./inspect.js";
import { Machine } from "./machine.js";
import { checkIsObject, checkOnly, seedOf } from "./options.js";
import type { Duration, PolicyOptions } from "./policy-options.js";
import { compileRules, type Rules } from "./rules.js";
import { clockAt, Run } from "./run.js";
import type { SharedOptions } from "./shared.js";

/** Computed limits of a policy, in milliseconds. `undefined` means that the policy sets no bound. */
export interface Bounds {
  /** The most calls that a run can make. */
  readonly attempts: number | undefined;
  /** The least total waiting that backoff causes when every attempt fails. */
  readonly minWait: number | undefined;
  /** The most. */
  readonly maxWait: number | undefined;
  /** The longest that a run can take. */
  readonly maxElapsed: number | undefined;
}

export interface ScheduleOptions {
  /** From 0 to 2^64 - 1. Random by default. */
  seed?: number | bigint | undefined;
  /** The most waits to list. A policy with more than 1,000 needs it. */
  limit?: number | undefined;
}

export interface ResumeOptions extends SharedOptions {
  /** A reading of the clock that will drive the run. */
  now?: number | undefined;
}

export interface StartOptions extends ResumeOptions {
  /** From 0 to 2^64 - 1. Random by default. */
  seed?: number | bigint | undefined;
  /** False stops the run at a failure that may have taken effect. */
  idempotent?: boolean | undefined;
  /** A random UUID by default. */
  idempotencyKey?: string | undefined;
}

const RESUME_OPTIONS = ["now", "budget", "breaker", "pacer"];

const withRules = (rules: Rules): Policy => Object.create(Policy.prototype, { [STATE]: { value: rules } });

function checkText(name: string, text: unknown): void {
  if (typeof text !== "string") throw badOption(name, "must be JSON text", text);
}

/** The rules of a run: how many attempts, how long between them and how long in all. Immutable and always valid. */
export class Policy {
  /** @internal */
  declare readonly [STATE]: Rules;

  constructor(options: PolicyOptions = {}) {
    checkIsObject(options);
    Object.defineProperty(this, STATE, { value: compileRules((wasm) => wasm.policy_from_options(options, "")) });
  }

  /** Reads a policy document. Unlike inline options, it needs a unit on every duration. */
  static fromJSON(text: string): Policy {
    checkText("the policy", text);
    return withRules(compileRules((wasm) => wasm.policy_from_json(text)));
  }

  /** The policy with the shortest delays whose last attempt starts after such an outage, under any jitter. */
  static covering(outage: Duration, options: PolicyOptions = {}): Policy {
    checkIsObject(options);
    return withRules(compileRules((wasm) => wasm.policy_covering(outage, options)));
  }

  /** The options that were given. `JSON.stringify(policy)` is a document that `fromJSON` reads back. */
  toJSON(): PolicyOptions {
    return JSON.parse(loaded(this).policy_to_json());
  }

  /** The waits of a run in which every attempt fails at once, in milliseconds. */
  schedule(options: ScheduleOptions = {}): number[] {
    checkOnly(options, ["seed", "limit"]);
    const [seed, limit] = [seedOf(options.seed), options.limit];
    return checked(() => loaded(this).policy_schedule(seed, limit));
  }

  bounds(): Bounds {
    const [attempts, minWait, maxWait, maxElapsed] = loaded(this).policy_bounds();
    return { attempts, minWait, maxWait, maxElapsed };
  }

  /** Starts a run for a loop of your own. Without `now`, its time starts at its first step. */
  start(options: StartOptions = {}): Run {
    checkOnly(options, [...RESUME_OPTIONS, "seed", "idempotent", "idempotencyKey"]);
    const { idempotent, idempotencyKey, now } = options;
    const [clock, seed] = [clockAt(now), seedOf(options.seed)];
    const machine = new Machine(this[STATE], options, (wasm) => wasm.run_new(seed, idempotent !== false, now));
    return Run.of(machine, idempotencyKey ?? undefined, clock);
  }

  /** Goes on from `run.save()`, with the same counts, seed and key. The time spent away counts. */
  resume(text: string, options: ResumeOptions = {}): Run {
    checkText("the saved run", text);
    checkOnly(options, RESUME_OPTIONS);
    const clock = clockAt(options.now);
    const now = clock.now();
    let key: string | undefined;
    const machine = new Machine(this[STATE], options, (wasm) => {
      key = wasm.run_resume(text, now, Date.now());
    });
    return Run.of(machine, key, clock);
  }
}

showAs(Policy, "Policy", (policy) => policy);

function loaded(policy: Policy): ReturnType<typeof core>["wasm"] {
  core().policy.load(policy[STATE].state);
  return core().wasm;
}
