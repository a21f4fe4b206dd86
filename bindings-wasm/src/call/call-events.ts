// What a call shows of itself: its events, and the report on its last error.

import type { Ending, Report, TargetFailure } from "../base/ending.js";
import type { TargetEntry } from "../limits/targets.js";
import { announce, isHeard, type Listeners } from "../telemetry/events.js";
import { endingOf, noteEnding } from "../telemetry/report.js";
import { typeNameOf } from "../telemetry/type-name.js";
import { core } from "../wasm/instance.js";
import type { Machine, Status } from "./machine.js";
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
  readonly index: number | undefined;
  /** Whether it is an adapter's request, whose failed response is shown to hooks as the error. */
  readonly isRequest: boolean;
  readonly targets: readonly TargetEntry[];
  /** What an outer run learns from the error that the call ends with. */
  doubt(): Pick<Ending, "hazard" | "wasSeen">;
}

type Notice = Pick<Machine, "moment" | "time" | "source">;

/** Calls that share a signal all end with its reason, so that tells of the one that caused it, and of any effect. */
function joined(earlier: Ending, later: Ending): Ending {
  const hidesEffect = earlier.report.mayHaveTakenEffect && !later.report.mayHaveTakenEffect;
  const kept = earlier.report.reason !== "cancelled" || hidesEffect ? earlier : later;
  const mayHaveTakenEffect = earlier.report.mayHaveTakenEffect || later.report.mayHaveTakenEffect;
  return { ...kept, report: { ...kept.report, mayHaveTakenEffect }, hazard: earlier.hazard ?? later.hazard };
}

export class CallEvents {
  readonly #options: Listeners;
  readonly #subject: Subject;
  #id: string | undefined;
  #failures: Map<string, TargetFailure> | undefined;
  #errors: Map<string | undefined, Last> | undefined;

  constructor(options: Listeners, subject: Subject) {
    this.#options = options;
    this.#subject = subject;
  }

  /** Carries out the machine's `Notify`. Gives a promise if the hook is still at work. */
  notify(machine: Machine, last: Last | undefined, notice: Notice = machine): Promise<unknown> | undefined {
    const { moment, time: wait, source } = notice;
    const failed = moment !== "success" && moment !== "recovery";
    if (!isHeard(this.#options, moment)) return undefined;

    const { attempts, kind, mayHaveTakenEffect: _, ...report } = machine.status().report;
    const { index } = this.#subject;
    this.#id ??= core().wasm.random().toString(16).padStart(16, "0");
    return announce(this.#options, moment, {
      name: this.#options.name ?? this.#subject.name,
      runId: this.#id,
      ...(index !== undefined && { index }),
      attempt: attempts,
      kind: failed ? kind : undefined,
      errorType: last?.threw ? typeNameOf(last.value) : undefined,
      status: last?.status,
      error: last?.threw || (failed && this.#subject.isRequest) ? last?.value : undefined,
      wait,
      waitSource: source,
      ...report,
    });
  }

  /** Keeps the last failure of each target, for the report. */
  noteFailure(machine: Machine, last: Last | undefined): void {
    const { targets } = this.#subject;
    if (targets.length === 0 || last === undefined) return;
    const { target, kind, code } = machine.status().report;
    const entry = targets.find(({ name }) => name === target);
    if (entry === undefined) return;
    const errorType = last.threw ? typeNameOf(last.value) : undefined;
    const failure = { target: entry.name, kind, status: last.status, errorType, ...(code && { code }) };
    this.#failures ??= new Map();
    this.#failures.set(entry.name, failure);
    entry.bench.failure = failure;
    this.#errors ??= new Map();
    this.#errors.set(entry.name, last);
  }

  /** What a run that has stopped ends with. If a backup could not serve it, that is the error of a more preferred target. */
  endsWith({ report }: Status, last: Last | undefined): Last | undefined {
    const error = this.#errors?.get(report.target);
    return error?.threw ? error : last;
  }

  report({ report }: Status): Report {
    const failures = report.attempts === 0 ? this.#benchedBy() : [...(this.#failures?.values() ?? [])];
    if (failures.length === 0) return report;
    const code = report.attempts === 0 ? failures[0]?.code : undefined;
    return { ...report, ...(code && { code }), failures };
  }

  /** The failures, of other calls, for which the targets are benched. */
  #benchedBy(): TargetFailure[] {
    return this.#subject.targets.flatMap(({ bench }) =>
      bench.failure && bench.view()[0] !== undefined ? bench.failure : [],
    );
  }

  /** Leaves the report on what the call ends with. */
  attachReport(status: Status, last: Last, ...others: unknown[]): void {
    const report = this.report(status);
    const layers = [...(layersOf(last.chain ?? []) ?? []), ...(status.gaveUpRetrying ? [this.#subject.layer] : [])];
    const ending = { report, layers, ...this.#subject.doubt() };
    const earlier = report.reason === "cancelled" ? endingOf(last.value) : undefined;
    for (const value of [last.value, ...others]) noteEnding(value, earlier ? joined(earlier, ending) : ending);
  }
}
