// What every copy of the package in one program shares. ESM, CommonJS and a bundler's layers each load their own.

import type { Caps } from "./base/caps.js";
import type { Clock } from "./base/clock.js";
import type { Ending, Hazard } from "./base/ending.js";
import type { KeyedRequest, Ledger } from "./call/ledger.js";
import type { Ambient } from "./platform.js";

/** A call that is under way inside an attempt. */
export interface InnerCall {
  hazard(): Hazard | undefined;
}

/** One run, as the runs inside its attempts see it. New work, as after a healthy session, is a run of its own. */
export interface OuterRun {
  /** The attempt in which it began. That attempt's run may be over, if it left work running. */
  outer: Scope | undefined;
  /** Whether its caller gave `idempotent: true`, and so answers for all that is inside. */
  readonly isDeclaredIdempotent: boolean;
  isOver: boolean;
  attempts: number;
  /** The layers that gave up in an earlier attempt, each with how many of its runs had succeeded before that. */
  marked?: Map<string, number>;
  /** How many runs of each layer have succeeded in this attempt. */
  passed?: Map<string, number> | undefined;
  /** The calls that are under way inside its attempts, each with whether it can keep this run from going on. */
  underWay?: Map<InnerCall, boolean>;
  /** What the inner calls that are over have left behind. */
  hasEffect?: boolean;
  hazard?: Hazard | undefined;
  ledger?: Ledger;
}

/** What a call takes over from an attempt around it that uses the same pacer. */
export interface Inheritance {
  readonly priority: number;
  readonly arrival: number;
  /** The core's `Inheritance`. */
  readonly bytes: Uint8Array;
}

/** One attempt, as the runs inside it see it. */
export interface Scope {
  readonly run: OuterRun;
  /** Its place among the attempts of that run. */
  readonly number: number;
  /** Gives back what the attempt holds of the shared objects that an inner call uses. It is absent if it has none. */
  handBack?: ((isUsed: (object: object) => boolean) => Inheritance | undefined) | undefined;
  /** The keyed requests that it has sent, by their identity in the ledger. */
  sent?: Map<string, KeyedRequest[]>;
}

interface Registry {
  /** By the error or response that a run ended with. */
  readonly endings: WeakMap<object, Ending>;
  /** By the request that `idempotent` is handling. */
  readonly claims: WeakMap<object, unknown>;
  /** How many calls have begun, which gives each its order in a pacer's queue. */
  calls: number;
  /** How many runs that no scope could see have left an effect in doubt. */
  unseenDoubts: number;
  /** Made when the first attempt begins. */
  scope?: Ambient<Scope> | undefined;
  /** Set while `ritenta/testing` has a virtual clock anywhere. */
  virtualClock?: (() => Clock | undefined) | undefined;
  /** Set once `ritenta/testing` has capped any block of code. It gives the caps of each block around the caller. */
  caps?: (() => readonly Caps[] | undefined) | undefined;
  /** Which loader ran last, for diagnosing a bundler. */
  loader?: string;
}

const globals = globalThis as { [key: symbol]: Registry | undefined };
const KEY = Symbol.for("ritenta.registry.3");
globals[KEY] ??= { endings: new WeakMap(), claims: new WeakMap(), calls: 0, unseenDoubts: 0 };

export const registry: Registry = globals[KEY];
