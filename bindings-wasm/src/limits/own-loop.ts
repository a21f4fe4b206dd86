// The shared objects of a loop of the caller's own.

import type { Clock } from "../base/clock.js";
import type { RunLimits, RunSteps, StepFields } from "../call/limits.js";
import { PolicyError } from "../errors.js";
import { type Rules, withRules } from "../policy/rules.js";
import { core, lazy } from "../wasm/instance.js";
import { limitsPart } from "../wasm/limits.js";
import type { Cell } from "../wasm/register.js";
import { type Lent, Objects, type SharedOptions } from "./objects.js";

const dropped = lazy(() => new FinalizationRegistry<OwnLoop>((loop) => loop.cancel()));

export class OwnLoop implements RunLimits {
  readonly #rules: Rules;
  readonly #run: Cell;
  readonly #objects: Objects;

  constructor(owner: object, rules: Rules, run: Cell, shared: SharedOptions) {
    this.#rules = rules;
    this.#run = run;
    this.#objects = new Objects(shared, undefined);
    if (this.#objects.hasFleet) {
      throw new PolicyError("a loop of your own cannot wait for a fleet; use retry, or objects without one", "fleet");
    }
    // Older dates of workerd cannot tell when a run is collected.
    if (typeof FinalizationRegistry !== "undefined") dropped().register(owner, this);
  }

  move(clock: Pick<Clock, "now">, step: (wasm: RunSteps, uses: number) => StepFields): StepFields {
    const { wasm } = limitsPart();
    this.#objects.clock = clock;
    const [lent] = this.#objects.resolve();
    core().run.load(this.#run);
    withRules(this.#rules);
    const fields = step(wasm, this.#objects.lend(lent as Lent, undefined));
    this.#objects.announceChanges();
    if (fields[0] !== "wait") this.#objects.pacerOf(0)?.queue?.moveUp(undefined);
    return fields;
  }

  /** Gives back what the run holds. One that has taken no step holds nothing. */
  cancel(): void {
    const { clock } = this.#objects;
    if (clock === undefined) return;
    const now = clock.now();
    this.move(clock, (wasm, uses) => wasm.run_end(false, now, uses));
  }
}
