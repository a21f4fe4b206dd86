// What every copy of the package in one program shares. ESM, CommonJS and a bundler's layers each load their own.
import type { Ambient } from "./platform.js";
import type { Clock } from "./policy/clock.js";
import type { Ending } from "./telemetry/ending.js";
import type { Caps } from "./testing.js";

/** The marks of one outer run, seen by all that its later attempts call. */
export interface Scope {
  readonly marked: Set<string>;
  readonly outer: Scope | undefined;
}

interface Registry {
  /** By the error or response that a run ended with. */
  readonly endings: WeakMap<object, Ending>;
  /** By the request that `idempotent` is handling. */
  readonly claims: WeakMap<object, unknown>;
  /** How many runs have layers marked, and so how many scopes are worth looking for. */
  openScopes: number;
  scope?: Ambient<Scope> | undefined;
  /** Set while `ritenta/testing` has a virtual clock anywhere. */
  virtualClock?: (() => Clock | undefined) | undefined;
  /** Set once `ritenta/testing` has capped any block of code. It gives the caps of each block around the caller. */
  caps?: (() => readonly Caps[] | undefined) | undefined;
  /** Which loader ran last, for diagnosing a bundler. */
  loader?: string;
}

const globals = globalThis as { [key: symbol]: Registry | undefined };
const KEY = Symbol.for("ritenta.registry.1");
globals[KEY] ??= { endings: new WeakMap(), claims: new WeakMap(), openScopes: 0 };

export const registry: Registry = globals[KEY];
