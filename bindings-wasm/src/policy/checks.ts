// Checking the binding's own options, and finding the policy among the rest. This runs on every call of `retry`.
import { badOption, checked, PolicyError } from "../errors.js";
import { core } from "../wasm/instance.js";
import { STATE, stateOf } from "../wasm/register.js";
import { type Branch, cacheRoot, compileRules, type KeptRules, type Rules } from "./rules.js";

// biome-ignore lint/suspicious/noExplicitAny: a check is given whatever the caller wrote.
export type Check = readonly [passes: (value: any) => boolean, fix: string];
export type Checks = ReadonlyMap<string, Check>;

export const isFunction = (value: unknown): boolean => typeof value === "function";
export const FUNCTION: Check = [isFunction, "must be a function"];
export const BOOLEAN: Check = [(value) => typeof value === "boolean", "must be true or false"];

const instanceOf = (name: string, type: string): [string, Check] => [
  name,
  [
    (value) => stateOf(value, name) !== undefined,
    `must be a ${type} from this version of ritenta, made once with new ${type}(…) and kept`,
  ],
];

const isPredicate = (value: ErrorConstructor): boolean =>
  isFunction(value) && value !== Error && !(value.prototype instanceof Error);

function isKey(key: unknown): boolean {
  if (typeof key === "string") checked(() => core().wasm.validate_key(key));
  return typeof key === "string";
}

function isCost(cost: unknown): boolean {
  if (typeof cost === "object") checked(() => core().wasm.check_cost(cost));
  return typeof cost === "object";
}

function isSeed(seed: unknown): boolean {
  const whole = Number.isSafeInteger(seed) ? BigInt(seed as number) : seed;
  return typeof whole === "bigint" && whole === BigInt.asUintN(64, whole);
}

export const RETRY_CHECKS: Checks = new Map<string, Check>([
  ["policy", [(value) => value[STATE]?.fingerprint !== undefined, "must be a Policy from this version of ritenta"]],
  [
    "on",
    [
      (value) => (Array.isArray(value) ? value.length > 0 && value.every(isPredicate) : isPredicate(value)),
      "must be a predicate such as (error) => error instanceof MyError, or a list of them",
    ],
  ],
  ["until", FUNCTION],
  ["fallback", FUNCTION],
  ["signal", [(value) => isFunction(value.addEventListener) && "aborted" in value, "must be an AbortSignal"]],
  ["idempotent", BOOLEAN],
  ["idempotencyKey", [isKey, "must be text"]],
  ["onRetry", FUNCTION],
  ["onGiveUp", FUNCTION],
  ["onSuccess", FUNCTION],
  ["onWait", FUNCTION],
  ["priority", [(value) => value === (value | 0), "must be a whole number, such as 1 or -1"]],
  ["logger", [({ info, warn, error }) => [info, warn, error].every(isFunction), "must have info, warn and error"]],
  ["name", [(value) => typeof value === "string", "must be text"]],
  ["clock", [({ now, sleep }) => isFunction(now) && isFunction(sleep), "must have now and sleep"]],
  ["seed", [isSeed, "must be a whole number from 0 to 2^64 - 1, and a bigint from 2^53 up"]],
  instanceOf("budget", "Budget"),
  instanceOf("breaker", "Breaker"),
  [
    "pacer",
    [
      (value) => stateOf(value, "pacer") !== undefined,
      "must be one Pacer from this version of ritenta; for each further limit, call that pacer's take before the call",
    ],
  ],
  instanceOf("hedger", "Hedger"),
  instanceOf("targets", "Targets"),
  ["cost", [isCost, "must be an object such as { tokens: 1200 }"]],
  ["nested", [(value) => value === "independent", 'must be "independent", or left out']],
]);

const OTHER_CHECKS: Checks = new Map<string, Check>([
  ["limit", [(value) => value === value >>> 0, "must be a whole number from 0 to 1000000"]],
  ["adopt", BOOLEAN],
  ["maxWait", [(value) => typeof value === "number" || typeof value === "string", 'must be a duration such as "5s"']],
  ["now", [(value) => typeof value === "number", "must be a number of milliseconds"]],
]);

let lastSeed: bigint | undefined;

/**
 * The system is asked once, since that costs more than the rest of a failure. The core scrambles each seed. Adding the
 * time sets apart the processes that are restored from one snapshot.
 */
export function seedOf(given: number | bigint | undefined): bigint {
  if (given != null) return BigInt(given);
  lastSeed = BigInt.asUintN(64, (lastSeed ?? core().wasm.random()) + BigInt(Math.trunc(performance.now() * 1000)) + 1n);
  return lastSeed;
}

export function checkIsObject(options: unknown): asserts options is Record<string, unknown> {
  if (typeof options !== "object" || options === null || Array.isArray(options)) {
    throw badOption("the options", "must be an object", options);
  }
  // It has no keys, so it would pass for the defaults.
  if (STATE in options)
    throw new PolicyError(
      "a Policy or a shared object is not the options; give it as in { policy }, or spread its toJSON()",
    );
}

/** Checks options that may have these names and no policy. */
export function checkOnly(options: unknown, names: readonly string[]): void {
  checkIsObject(options);
  for (const [name, value] of Object.entries(options)) {
    const check = names.includes(name) ? (RETRY_CHECKS.get(name) ?? OTHER_CHECKS.get(name)) : undefined;
    if (!check) throw new PolicyError(`${name} is not an option; the options here are ${names.join(", ")}`, name);
    if (value != null && !check[0](value)) throw badOption(name, check[1], value);
  }
}

/** Checks all of the options, and gives the policy that they name or spell out. */
export function readOptions(options: unknown, checks: Checks): Rules {
  if (typeof options !== "object" || options === null) checkIsObject(options);
  const given = options as Record<string, unknown>;
  let branch: Branch | undefined;
  let kept: KeptRules | undefined;
  let isEmpty = true;
  for (const name in given) {
    const value = given[name];
    isEmpty = false;
    if (name === "policy" && value != null) {
      kept = (value as { [STATE]?: KeptRules })[STATE];
      if (kept?.fingerprint !== undefined) continue;
    }
    const check = checks.get(name);
    if (check === undefined) {
      branch = (branch ?? cacheRoot()).follow(name, value);
    } else if (value != null && !check[0](value)) {
      throw badOption(name, check[1], value);
    }
  }
  if (isEmpty) checkIsObject(given);
  if (kept !== undefined && branch === undefined) return kept;
  branch ??= cacheRoot();
  if (kept !== undefined) branch = branch.over(kept);
  branch.rules ??= compileInline(given, checks, kept);
  return branch.rules;
}

/** Beside a kept policy, an option that is `undefined` or `null` changes nothing. */
function compileInline(options: Record<string, unknown>, checks: Checks, kept: KeptRules | undefined): Rules {
  const [inline, others] = [Object.create(null), [...checks.keys()].join(" ")];
  for (const name in options) if (!checks.has(name)) inline[name] = options[name];
  const alone = compileRules((wasm) => wasm.policy_from_options(inline, others));
  const changes = Object.entries(inline).filter(([, value]) => value != null);
  return kept === undefined ? alone : kept.with(Object.fromEntries(changes));
}
