// What a call shows of itself: its events, and the report on its last error.

import type { Report, TargetFailure } from "../base/ending.js";
import { announce, isHeard, type Listeners } from "../telemetry/events.js";
import { noteEnding } from "../telemetry/report.js";
import { typeNameOf } from "../telemetry/type-name.js";
import { core } from "../wasm/instance.js";
import type { Machine } from "./machine.js";
import { layersOf } from "./nesting.js";

/** What the last attempt to end threw or returned. */
export interface Last {
  readonly value: unknown;
  readonly threw: boolean;
  readonly status?: number | undefined;
  /** The error and its causes, or the result. Inner runs that gave up have left their layers on them. */
  readonly chain?: readonly unknown[];
}

/** The operation of a call, as events and nested runs know it. */
export interface Subject {
  readonly name: string | undefined;
  readonly layer: string;
  /** Whether a result that is a failure is shown to hooks as the error. */
  readonly showsResults: boolean;
  /** Whether making the whole call again could repeat an effect, in this run's scope or outside any. */
  forbidsRepeat(inScope: boolean): boolean;
}

type Notice = Pick<Machine, "moment" | "time" | "source">;

export class CallEvents {
  readonly #options: Listeners;
  readonly #subject: Subject;
  #id: string | undefined;
  #failures: Map<string, TargetFailure> | undefined;

  constructor(options: Listeners, subject: Subject) {
    this.#options = options;
    this.#subject = subject;
  }

  /** Carries out the machine's `Notify`. Gives a promise if the hook is still at work. */
  notify(machine: Machine, last: Last | undefined, notice: Notice = machine): Promise<unknown> | undefined {
    const { moment, time: wait, source } = notice;
    const failed = moment !== "success" && moment !== "recovery";
    if (!isHeard(this.#options, moment)) return undefined;

    const { attempts, kind, ...report } = machine.report();
    this.#id ??= core().wasm.random().toString(16).padStart(16, "0");
    return announce(this.#options, moment, {
      name: this.#options.name ?? this.#subject.name,
      runId: this.#id,
      attempt: attempts,
      kind: failed ? kind : undefined,
      errorType: last?.threw ? typeNameOf(last.value) : undefined,
      status: last?.status,
      error: last?.threw || (failed && this.#subject.showsResults) ? last?.value : undefined,
      wait,
      waitSource: source,
      ...report,
    });
  }

  /** Keeps the last failure of each target, for the report. */
  noteFailure(machine: Machine, last: Last | undefined): void {
    if (!machine.hasTargets || last === undefined) return;
    const { target, kind } = machine.report();
    const errorType = last.threw ? typeNameOf(last.value) : undefined;
    this.#failures ??= new Map();
    if (target !== undefined) this.#failures.set(target, { target, kind, status: last.status, errorType });
  }

  report(machine: Machine): Report {
    return { ...machine.report(), ...(this.#failures && { failures: [...this.#failures.values()] }) };
  }

  /** Leaves the report on what the call ends with, and gives it. */
  attachReport(machine: Machine, last: Last, ...others: unknown[]): Report {
    const report = this.report(machine);
    const layers = [...(layersOf(last.chain ?? []) ?? []), ...(machine.gaveUpRetrying() ? [this.#subject.layer] : [])];
    const ending = { report, layers, forbidsRepeat: this.#subject.forbidsRepeat(false) };
    for (const value of [last.value, ...others]) noteEnding(value, ending);
    return report;
  }
}
