// Nested runs add, they do not multiply. An outer run that retries an error marks the layers that gave up on it,
// and a run of a marked layer gets one attempt until it succeeds.
import { newAmbient } from "../platform.js";
import { registry, type Scope } from "../registry.js";
import { endingOf } from "../telemetry/report.js";

/** Bounds the list on an error object that is thrown again and again under changing policies. */
const MAX_LAYERS = 32;

export const currentScope = (): Scope | undefined => (registry.openScopes > 0 ? registry.scope?.getStore() : undefined);

/** The layers that gave up on any of these errors or responses. */
export function layersOf(values: readonly unknown[]): readonly string[] | undefined {
  const layers = values.flatMap((value) => endingOf(value)?.layers ?? []);
  return layers.length > 0 ? [...new Set(layers)].slice(-MAX_LAYERS) : undefined;
}

export function isMarked(scope: Scope | undefined, layer: string): boolean {
  return scope !== undefined && (scope.marked.has(layer) || isMarked(scope.outer, layer));
}

export function unmark(scope: Scope | undefined, layer: string): void {
  for (let each = scope; each !== undefined; each = each.outer) each.marked.delete(layer);
}

export function openScope(): Scope {
  const scope = { marked: new Set<string>(), outer: currentScope() };
  registry.scope ??= newAmbient();
  registry.openScopes++;
  return scope;
}

export function within<T>(scope: Scope | undefined, action: () => T): T {
  return scope !== undefined && registry.scope !== undefined ? registry.scope.run(scope, action) : action();
}

export function closeScope(scope: Scope): void {
  // Work that an attempt left running still sees the scope.
  scope.marked.clear();
  if (--registry.openScopes === 0) registry.scope?.release();
}
