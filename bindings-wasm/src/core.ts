// The wasm module, instantiated on first use, and the registers through which state passes in and out.
import * as wasm from "#client";
import { compile, loader } from "#loader";
import type { Kind } from "./policy-options.js";
import { registry } from "./registry.js";

/** The bytes of a Rust value. A string is the leanest copy that JavaScript has, and needs no freeing. */
export type State = string;

/** The key under which a public object keeps its state. */
export const STATE: unique symbol = Symbol.for(`ritenta.state.${BUILD}`);

export class Register {
  readonly #memory: WebAssembly.Memory;
  readonly #address: number;
  readonly #length: number;
  #view = new Uint16Array(0);
  /** What the register holds, so that loading it again costs nothing. */
  #held: State = "";

  constructor(memory: WebAssembly.Memory, address: number, size: number) {
    this.#memory = memory;
    this.#address = address;
    this.#length = size / Uint16Array.BYTES_PER_ELEMENT;
  }

  load(state: State): void {
    if (state === this.#held) return;
    const words = this.#words();
    for (let index = 0; index < words.length; index++) words[index] = state.charCodeAt(index);
    this.#held = state;
  }

  /** Call this after every call that writes to the register. */
  store(): State {
    this.#held = Reflect.apply(String.fromCharCode, undefined, this.#words());
    return this.#held;
  }

  #words(): Uint16Array {
    // A view is emptied when the memory grows.
    if (this.#view.length === 0) this.#view = new Uint16Array(this.#memory.buffer, this.#address, this.#length);
    return this.#view;
  }
}

export type Found = readonly [kind: Kind, retryAfter: number | undefined];

function instantiate() {
  wasm.initSync({ module: compile() });
  registry.loader = loader;
  const [memory, ...places] = wasm.layout();
  const [policy, run, budget, breaker, pacer] = places.map(
    ([address, size]: [number, number]) => new Register(memory, address, size),
  ) as [Register, Register, Register, Register, Register];
  const [maxCauses, bodyLimit, bodyTimeout, notYet, timedOut]: [number, number, number, Found, Found] =
    wasm.constants();
  return { wasm, policy, run, budget, breaker, pacer, maxCauses, bodyLimit, bodyTimeout, notYet, timedOut };
}

type Core = ReturnType<typeof instantiate>;
let instance: Core | undefined;

export function core(): Core {
  instance ??= instantiate();
  return instance;
}
