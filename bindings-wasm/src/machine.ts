// One run's state, and the calls into the core that move it. `Run` and the retry loop both drive this.
import type { Clock } from "./clock.js";
import { core, STATE, type State } from "./core.js";
import { checked } from "./errors.js";
import type { Kind } from "./policy-options.js";
import type { Report } from "./report.js";
import type { Rules } from "./rules.js";
import type { Step } from "./run.js";
import type { Cell, SharedOptions } from "./shared.js";

type Wasm = ReturnType<typeof core>["wasm"];

/** The bits of `uses` in the wasm module. */
const BITS = { budget: 1, breaker: 2, pacer: 4 };
const NO_CELLS: readonly Cell[] = [];

export const usesShared = ({ budget, breaker, pacer }: SharedOptions): boolean => Boolean(budget ?? breaker ?? pacer);

function toStep([action, first, second]: [Step["action"], never, never]): Step {
  if (action === "attempt") return { action, number: first, timeout: second };
  if (action === "wait") return { action, delay: first, source: second };
  return action === "stop" ? { action, reason: first, retryAfter: second } : { action };
}

export class Machine {
  readonly #rules: Rules;
  readonly #cells: readonly Cell[];
  #state: State;

  /** `install` puts the run in the core's register. */
  constructor(rules: Rules, shared: SharedOptions, install: (wasm: Wasm) => unknown) {
    const { wasm, policy, run } = core();
    this.#rules = rules;
    const objects = [shared.budget, shared.breaker, shared.pacer];
    this.#cells = usesShared(shared) ? objects.flatMap((object) => object?.[STATE] ?? []) : NO_CELLS;
    policy.load(rules.state);
    checked(() => install(wasm));
    this.#state = run.store();
  }

  next(clock: Pick<Clock, "now">, slept = false): Step {
    return this.#move(clock, (wasm, uses, now) => wasm.run_next(uses, slept, now));
  }

  end(clock: Pick<Clock, "now">, outcome: "success" | "cancelled"): Step {
    return this.#move(clock, (wasm, uses, now) => wasm.run_end(uses, outcome === "success", now));
  }

  fail(
    clock: Pick<Clock, "now">,
    failure: readonly [kind: Kind, retryAfter: number | undefined, name?: string | undefined],
    nested = false,
  ): Step {
    const [kind, retryAfter, name] = failure;
    return this.#move(clock, (wasm, uses, now) => wasm.run_fail(uses, kind, retryAfter, name, nested, now));
  }

  setSeed(seed: bigint): void {
    this.#use((wasm) => wasm.run_set_seed(seed));
  }

  report(): Report {
    const [reason, kind, attempts, elapsed, retryAfter] = this.#use((wasm) => wasm.run_report());
    return { reason, kind, attempts, elapsed, retryAfter };
  }

  save(key: string, now: number): string {
    return this.#use((wasm) => wasm.run_save(key, now, Date.now()));
  }

  #use<T>(call: (wasm: Wasm) => T): T {
    const { wasm, policy, run } = core();
    policy.load(this.#rules.state);
    run.load(this.#state);
    try {
      return checked(() => call(wasm));
    } finally {
      this.#state = run.store();
    }
  }

  #move(clock: Pick<Clock, "now">, call: (wasm: Wasm, uses: number, now: number) => [never, never, never]): Step {
    // The clock and `changed` are the caller's code, so they run while the registers hold nothing of ours.
    const now = clock.now();
    const registers = core();
    let uses = 0;
    for (const cell of this.#cells) {
      registers[cell.name].load(cell.state);
      uses |= BITS[cell.name];
    }
    const step = toStep(this.#use((wasm) => call(wasm, uses, now)));
    for (const cell of this.#cells) {
      cell.state = registers[cell.name].store();
      cell.clock = clock;
    }
    for (const cell of this.#cells) cell.changed?.();
    return step;
  }
}
