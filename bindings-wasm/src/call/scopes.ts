// Each attempt runs in a scope, through which the calls inside it find the attempts around them.

import { newAmbient } from "../platform.js";
import { type OuterRun, registry, type Scope } from "../registry.js";

export const newRun = (outer: Scope | undefined, idempotent: boolean | undefined): OuterRun => ({
  outer,
  isDeclaredIdempotent: idempotent === true,
  isOver: false,
  attempts: 0,
});

/** The scope of a run's next attempt. */
export const newScope = (run: OuterRun): Scope => ({ run, number: ++run.attempts });

/** It lets go of outer runs that are over, so that runs which each start the next do not form an endless chain. */
export function endRun(run: OuterRun): void {
  run.isOver = true;
  run.outer = live(run.outer);
}

export function enter<Given, T>(scope: Scope, action: (given: Given) => T, given: Given): T {
  registry.scope ??= newAmbient();
  return registry.scope.run(scope, action, given);
}

/** The scope of the code that is running. Work that an attempt left running still has it when the run is over. */
export const ownScope = (): Scope | undefined => registry.scope?.getStore();

/** This scope or the nearest around it whose run is not over. */
export function live(innermost: Scope | undefined): Scope | undefined {
  let scope = innermost;
  while (scope?.run.isOver) scope = scope.run.outer;
  return scope;
}

/** This scope and all those around it, innermost first. */
export function around(innermost: Scope | undefined): Scope[] {
  const scopes: Scope[] = [];
  for (let scope = innermost; scope; scope = scope.run.outer) scopes.push(scope);
  return scopes;
}

/** Those of them whose runs are not over. */
export const enclosing = (innermost: Scope | undefined): Scope[] => around(innermost).filter(({ run }) => !run.isOver);

/** The scopes of a list that an inner call can stop. A run with `idempotent: true` answers for all that is inside it. */
export function answerable(scopes: Scope[]): Scope[] {
  const declared = scopes.findIndex(({ run }) => run.isDeclaredIdempotent);
  return declared < 0 ? scopes : scopes.slice(0, declared);
}
