// What runs inside runs know of each other. Each attempt runs in a scope, through which four rules hold:
//
// - Retries add, and do not multiply. An outer run that retries an error marks the layers that gave up on it, and a
//   run of a marked layer gets one attempt until it succeeds. Two functions behind one helper look alike, so as many
//   runs of the layer as succeeded before the failure keep their retries.
// - An inner run that must not be repeated keeps the outer attempt from being repeated.
// - A key that an adapter generates is the same on each outer attempt.
// - An outer attempt hands back its permit at a pacer or a breaker that an inner run uses.
import { newAmbient } from "../platform.js";
import { type Inheritance, type OuterRun, registry, type Scope } from "../registry.js";
import { endingOf } from "../telemetry/report.js";

/** Bounds the list on an error object that is thrown again and again under changing policies. */
const MAX_LAYERS = 32;

/** From now on, every attempt runs in a scope. */
export function useScopes(): void {
  registry.scope ??= newAmbient();
}

/** Work that an attempt left running still has its scope, which means nothing once the run is over. */
export function currentScope(): Scope | undefined {
  let scope = registry.scope?.getStore();
  while (scope?.run.isOver) scope = scope.run.outer;
  return scope;
}

export const newRun = (outer: Scope | undefined, idempotent: boolean | undefined): OuterRun => ({
  outer,
  isDeclaredIdempotent: idempotent === true,
  isOver: false,
});

function* enclosing(run: OuterRun): Generator<Scope> {
  for (let scope = run.outer; scope; scope = scope.run.outer) yield scope;
}

/** Has every attempt around this run give back what it holds of the objects that the run uses. */
export function takeOver(run: OuterRun, isUsed: (object: object) => boolean): Inheritance | undefined {
  let nearest: Inheritance | undefined;
  for (const scope of enclosing(run)) {
    const inheritance = scope.handBack?.(isUsed);
    nearest ??= inheritance;
  }
  return nearest;
}

/** The layers that gave up on any of these errors or responses. */
export function layersOf(values: readonly unknown[]): readonly string[] | undefined {
  const layers = values.flatMap((value) => endingOf(value)?.layers ?? []);
  return layers.length > 0 ? [...new Set(layers)].slice(-MAX_LAYERS) : undefined;
}

/** The key that this request had at this point of the attempt before, or else a new one. */
export function keyFor(scope: Scope | undefined, request: bigint): string {
  if (scope === undefined) return crypto.randomUUID();
  scope.run.keys ??= new Map();
  scope.keysTaken ??= new Map();
  const [keys, index] = [scope.run.keys.get(request) ?? [], scope.keysTaken.get(request) ?? 0];
  keys[index] ??= keyFor(scope.run.outer, request);
  scope.run.keys.set(request, keys);
  scope.keysTaken.set(request, index + 1);
  return keys[index];
}

const holdsBack = ({ marked, passed }: OuterRun, layer: string): boolean =>
  (passed?.get(layer) ?? 0) >= (marked?.get(layer) ?? Infinity);

const EFFECT = { forbidsRepeat: (): boolean => true };

function addInner(innermost: Scope, inner: { forbidsRepeat(): boolean }): void {
  for (let scope: Scope | undefined = innermost; scope && !scope.run.isDeclaredIdempotent; scope = scope.run.outer) {
    scope.inner ??= new Set();
    scope.inner.add(inner);
  }
}

/** Says that something has happened in this scope which the attempts around it must not repeat. */
export function noteEffect(innermost: Scope | undefined): void {
  if (innermost === undefined) registry.unseenDoubts++;
  else addInner(innermost, EFFECT);
}

interface Call {
  readonly layer: string;
  forbidsRepeat(inScope: boolean): boolean;
}

/** One run's side of those rules. */
export class Nesting {
  readonly run: OuterRun;
  readonly #isIndependent: boolean;
  readonly #call: Call;

  constructor(run: OuterRun, isIndependent: boolean, call: Call) {
    this.run = run;
    this.#isIndependent = isIndependent;
    this.#call = call;
  }

  /** Shows this run to the attempts around it. */
  open(): void {
    if (this.run.outer) addInner(this.run.outer, this);
  }

  forbidsRepeat(): boolean {
    return this.#call.forbidsRepeat(this.run.outer !== undefined);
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
    useScopes();
    this.run.marked ??= new Map();
    for (const layer of layers) this.run.marked.set(layer, this.run.passed?.get(layer) ?? 0);
  }

  close(hasSucceeded: boolean): void {
    const run = this.run;
    run.isOver = true;
    if (hasSucceeded || !this.forbidsRepeat()) {
      if (run.outer) for (const scope of enclosing(run)) scope.inner?.delete(this);
    } else if (run.outer === undefined) {
      registry.unseenDoubts++;
      useScopes();
    }
  }

  #outerRuns(): OuterRun[] {
    if (this.#isIndependent || this.run.outer === undefined) return [];
    return [...enclosing(this.run)].map(({ run }) => run);
  }
}

/** One attempt's view of the runs inside it. */
export class AttemptScope implements Scope {
  readonly run: OuterRun;
  inner?: Set<{ forbidsRepeat(): boolean }>;
  handBack?: Scope["handBack"];
  /** Where inner runs cannot find this scope, any run that leaves a doubt meanwhile may have been one of them. */
  readonly #doubtsBefore: number | undefined;

  constructor(run: OuterRun, doubtsBefore = registry.scope?.followsAwait ? undefined : registry.unseenDoubts) {
    this.run = run;
    this.#doubtsBefore = doubtsBefore;
  }

  enter<Given, T>(action: (given: Given) => T, given: Given): T {
    return registry.scope ? registry.scope.run(this, action, given) : action(given);
  }

  /** `mayHideRuns` is false for an adapter's own request. */
  hasUnsafeInner(mayHideRuns: boolean): boolean {
    if (mayHideRuns && this.#doubtsBefore !== undefined && this.#doubtsBefore !== registry.unseenDoubts) return true;
    return this.inner !== undefined && [...this.inner].some((run) => run.forbidsRepeat());
  }
}
