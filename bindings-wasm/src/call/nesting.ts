// What runs inside runs know of each other. tests/vectors/layers.json holds every driver to these rules:
//
// - Retries add, and do not multiply. An outer run that retries an error marks the layers that gave up on it, and a
//   run of a marked layer gets one attempt until it succeeds. Two functions behind one helper look alike, so as many
//   runs of the layer as succeeded before the failure keep their retries.
// - An inner call that must not be repeated keeps the outer run from making another attempt, and does not begin once
//   the outer run has made one.
// - A generated key is sent again only with an equal request. See ledger.ts.
// - An outer attempt hands back its permit at a pacer or a breaker that an inner call uses.

import type { Hazard } from "../base/ending.js";
import { type Inheritance, type InnerCall, type OuterRun, registry, type Scope } from "../registry.js";
import { endingOf } from "../telemetry/report.js";
import type { KeyedRequest } from "./ledger.js";
import { answerable, enclosing, endRun, live, newRun } from "./scopes.js";

/** Bounds the list on an error object that is thrown again and again under changing policies. */
const MAX_LAYERS = 32;

/** The layers that gave up on any of these errors or responses. */
export function layersOf(values: readonly unknown[]): readonly string[] | undefined {
  const layers = values.flatMap((value) => endingOf(value)?.layers ?? []);
  return layers.length > 0 ? [...new Set(layers)].slice(-MAX_LAYERS) : undefined;
}

/** Says that something has happened in this scope which the attempts around it must not repeat. */
export function noteEffect(innermost: Scope | undefined): void {
  if (live(innermost) === undefined) registry.unseenDoubts++;
  for (const { run } of enclosing(innermost)) run.hasEffect = true;
  for (const { run } of answerable(enclosing(innermost))) run.hazard ??= "doubt";
}

const holdsBack = ({ marked, passed }: OuterRun, layer: string): boolean =>
  (passed?.get(layer) ?? 0) >= (marked?.get(layer) ?? Infinity);

/** What the rules need to know of the call that a run makes. */
export interface NestedCall extends InnerCall {
  readonly layer: string;
  /** Whether it is a request that changes nothing, such as a GET. */
  readonly onlyReads: boolean;
  /** Its entry in the ledgers around it, if it is a keyed request. */
  readonly request: KeyedRequest | undefined;
}

/** What the calls inside a run's attempts have done so far. */
export interface Inside {
  readonly hasEffect: boolean;
  readonly hazard: Hazard | undefined;
  readonly hasDoubtfulKey: boolean;
}

/** One run's side of those rules, as an inner run and as an outer one. */
export class Nesting {
  run: OuterRun;
  readonly #isIndependent: boolean;
  readonly #call: NestedCall;
  #unseenBefore: number;

  /** `unseenBefore` is the registry's count of unseen doubts when the run's first attempt began. */
  constructor(run: OuterRun, isIndependent: boolean, call: NestedCall, unseenBefore: number) {
    this.run = run;
    this.#isIndependent = isIndependent;
    this.#call = call;
    this.#unseenBefore = unseenBefore;
  }

  /** Has every attempt around this run give back what it holds of the objects that the run uses. */
  takeOver(isUsed: (object: object) => boolean): Inheritance | undefined {
    return enclosing(this.run.outer)
      .map((scope) => scope.handBack?.(isUsed))
      .find(Boolean);
  }

  /** Whether a run around this one has begun a later attempt, which does the same work again. */
  get isSuperseded(): boolean {
    return answerable(enclosing(this.run.outer)).some((scope) => scope.number < scope.run.attempts);
  }

  /** Shows this run to the runs around it. */
  open(): void {
    const { request, onlyReads } = this.#call;
    if (request) request.calls++;
    if (onlyReads) return;
    const stoppable = answerable(enclosing(this.run.outer));
    for (const scope of enclosing(this.run.outer)) {
      scope.run.underWay ??= new Map();
      scope.run.underWay.set(this.#call, stoppable.includes(scope));
    }
  }

  close(hasSucceeded: boolean, mayHaveTakenEffect: boolean): void {
    const [call, outer] = [this.#call, live(this.run.outer)];
    const hazard = hasSucceeded ? undefined : call.hazard();
    endRun(this.run);
    if (hazard && outer === undefined) registry.unseenDoubts++;
    if (call.request) {
      call.request.calls--;
      call.request.hasSucceeded ||= hasSucceeded;
      call.request.mayHaveTakenEffect = mayHaveTakenEffect;
    }
    // The ledger follows a keyed request's doubt, which a later attempt may settle.
    const hasEffect = hasSucceeded || (mayHaveTakenEffect && call.request === undefined);
    for (const { run } of enclosing(outer)) {
      if (!run.underWay?.has(call)) continue;
      if (run.underWay.get(call)) run.hazard ??= hazard;
      run.hasEffect ||= hasEffect;
      run.underWay.delete(call);
    }
  }

  /** `mayHideCalls` is false for an adapter's own request. */
  inside(mayHideCalls: boolean): Inside {
    const { hasEffect, hazard, ledger, underWay } = this.run;
    const calls = [...(underWay ?? [])];
    // Where inner calls cannot find their scope, any call that has left a doubt meanwhile may have been one of them.
    const isSuspected = mayHideCalls && !registry.scope?.followsAwait && this.#unseenBefore !== registry.unseenDoubts;
    const hasDoubtfulKey = ledger !== undefined && ledger.inDoubt().length > 0;
    return {
      hasDoubtfulKey,
      hasEffect: hasEffect === true || isSuspected || calls.length > 0 || hasDoubtfulKey,
      hazard:
        hazard ??
        calls.map(([call, canStop]) => (canStop ? call.hazard() : undefined)).find(Boolean) ??
        (ledger?.isAmbiguous ? "key" : undefined) ??
        (isSuspected ? "doubt" : undefined),
    };
  }

  /** Whether a request with a generated key may have taken effect. That key is lost when this run ends. */
  get wouldLoseKey(): boolean {
    return !this.run.isDeclaredIdempotent && this.run.ledger?.hasUsedGeneratedKey === true;
  }

  /** A call that ran where this run could not see it shows what it did only on the error or response that it left. */
  readEndings(failure: readonly unknown[]): void {
    for (const ending of failure.map(endingOf)) {
      if (ending === undefined || ending.wasSeen) continue;
      this.run.hazard ??= ending.hazard;
      this.run.hasEffect ||= ending.report.mayHaveTakenEffect;
    }
  }

  /** The next attempt repeats nothing of those before it. */
  beginNewWork(): void {
    const { outer, isDeclaredIdempotent, marked } = this.run;
    endRun(this.run);
    this.run = { ...newRun(outer, isDeclaredIdempotent), ...(marked && { marked }) };
    this.#unseenBefore = registry.unseenDoubts;
  }

  /** Whether an outer run is already retrying this layer's failure. */
  get isMarked(): boolean {
    return this.#outerRuns().some((run) => run.marked && holdsBack(run, this.#call.layer));
  }

  noteSuccess(): void {
    for (const run of this.#outerRuns()) {
      const layer = this.#call.layer;
      if (holdsBack(run, layer)) run.marked?.delete(layer);
      run.passed ??= new Map();
      run.passed.set(layer, (run.passed.get(layer) ?? 0) + 1);
    }
  }

  /** This run is about to retry a failure, on which inner runs may have left their layers. */
  mark(failure: readonly unknown[]): void {
    const layers = this.#isIndependent ? undefined : layersOf(failure);
    if (layers === undefined) return;
    this.run.marked ??= new Map();
    for (const layer of layers) this.run.marked.set(layer, this.run.passed?.get(layer) ?? 0);
  }

  #outerRuns(): OuterRun[] {
    return this.#isIndependent ? [] : enclosing(this.run.outer).map(({ run }) => run);
  }
}
