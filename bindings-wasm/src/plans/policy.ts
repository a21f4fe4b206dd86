import type { Duration, PolicyOptions } from "../base/option-types.js";
import { badOption, checked } from "../errors.js";
import { showAs } from "../inspect.js";
import type { SharedOptions } from "../limits/objects.js";
import { checkIsObject, checkOnly, seedOf } from "../policy/checks.js";
import { compileRules, type KeptRules, type Rules } from "../policy/rules.js";
import { plansPart } from "../wasm/plans.js";
import { STATE } from "../wasm/register.js";
import { clockAt, plansFor, Run, wallClock } from "./run.js";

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
  /** Takes a run that was saved under another policy, as after a deploy. This policy decides from there on. */
  adopt?: boolean | undefined;
}

export interface StartOptions extends Omit<ResumeOptions, "adopt"> {
  /** From 0 to 2^64 - 1. Random by default. */
  seed?: number | bigint | undefined;
  /** False stops the run at a failure that may have taken effect. */
  idempotent?: boolean | undefined;
  /** A random UUID by default. */
  idempotencyKey?: string | undefined;
}

const RUN_OPTIONS = ["now", "budget", "breaker", "pacer"];

function keep(make: Parameters<typeof compileRules>[0]): KeptRules {
  const rules: Rules = compileRules(make);
  return { ...rules, with: (options) => keep(() => plansFor(rules).policy_replace(options)) };
}

const policyOf = (rules: KeptRules): Policy => Object.create(Policy.prototype, { [STATE]: { value: rules } });

function checkText(name: string, text: unknown): void {
  if (typeof text !== "string") throw badOption(name, "must be JSON text", text);
}

/** The rules of a run: how many attempts, how long between them and how long in all. Immutable and always valid. */
export class Policy {
  /** @internal */
  declare readonly [STATE]: KeptRules;

  constructor(options: PolicyOptions = {}) {
    checkIsObject(options);
    Object.defineProperty(this, STATE, { value: keep((wasm) => wasm.policy_from_options(options, "")) });
  }

  /** Reads a policy document. Unlike inline options, it needs a unit on every duration. */
  static fromJSON(text: string): Policy {
    checkText("the policy", text);
    return policyOf(keep(() => plansPart().policy_from_json(text)));
  }

  /** The policy with the shortest delays whose last attempt starts after such an outage, under any jitter. */
  static covering(outage: Duration, options: PolicyOptions = {}): Policy {
    checkIsObject(options);
    return policyOf(keep(() => plansPart().policy_covering(outage, options)));
  }

  /** A copy with options changed. A changed option displaces those that it would contradict, and `undefined` removes one. */
  with(options: PolicyOptions): Policy {
    checkIsObject(options);
    return policyOf(this[STATE].with(options));
  }

  /** The options that were given. `JSON.stringify(policy)` is a document that `fromJSON` reads back. */
  toJSON(): PolicyOptions {
    return JSON.parse(plansFor(this[STATE]).policy_to_json());
  }

  /** The waits of a run in which every attempt fails at once, in milliseconds. */
  schedule(options: ScheduleOptions = {}): number[] {
    checkOnly(options, ["seed", "limit"]);
    const [seed, limit] = [seedOf(options.seed), options.limit];
    return checked(() => plansFor(this[STATE]).policy_schedule(seed, limit));
  }

  bounds(): Bounds {
    const [attempts, minWait, maxWait, maxElapsed] = plansFor(this[STATE]).policy_bounds();
    return { attempts, minWait, maxWait, maxElapsed };
  }

  /** Starts a run for a loop of your own. Without `now`, its time starts at its first step. */
  start(options: StartOptions = {}): Run {
    checkOnly(options, [...RUN_OPTIONS, "seed", "idempotent", "idempotencyKey"]);
    const { idempotent, idempotencyKey, now } = options;
    const [clock, seed] = [clockAt(now), seedOf(options.seed)];
    const bytes = plansFor(this[STATE]).run_new(seed, idempotent !== false, now);
    return Run.of(this[STATE], options, bytes, idempotencyKey ?? undefined, clock);
  }

  /** Goes on from `run.save()`, with the same counts, seed and key. The time spent away counts. */
  resume(text: string, options: ResumeOptions = {}): Run {
    checkText("the saved run", text);
    checkOnly(options, [...RUN_OPTIONS, "adopt"]);
    const clock = clockAt(options.now);
    const now = clock.now();
    const adopts = options.adopt === true;
    const [bytes, key] = checked(() => plansFor(this[STATE]).run_resume(text, adopts, now, wallClock()));
    return Run.of(this[STATE], options, bytes, key, clock);
  }
}

showAs(Policy, "Policy", (policy) => policy);
