// JavaScript owns all state, as the bytes of Rust values, so nothing needs freeing and wasm memory stays flat. The
// wasm module has one register for each type of value. A value is copied in when it is needed, and copied out only
// when another needs the register.

/** The key under which a public object keeps its state. */
export const STATE: unique symbol = Symbol.for(`ritenta.state.${BUILD}`);

/** The state of a public object, if it is one of this role. */
export function stateOf(object: unknown, role: string): unknown {
  const state = (object as { [STATE]?: { role?: string } } | null | undefined)?.[STATE];
  return state?.role === role ? state : undefined;
}

/** One Rust value. While it is in a register, `bytes` are out of date. */
export class Cell {
  bytes: Uint8Array | undefined;
  /** It may belong to another copy of this package. */
  register: Register | undefined;
  /** A value may leave out a tail that it never uses. By default it fills its register. */
  readonly size: number | undefined;

  constructor(bytes?: Uint8Array, size = bytes?.length) {
    this.bytes = bytes;
    this.size = size;
    this.register = undefined;
  }
}

export class Register {
  #memory: WebAssembly.Memory;
  #address: number;
  readonly #size: number;
  #view = new Uint8Array(0);
  #numbers = new Float64Array(0);
  #held: Cell | undefined;

  constructor(memory: WebAssembly.Memory, address: number, size: number) {
    this.#memory = memory;
    this.#address = address;
    this.#size = size;
  }

  /** Moves to another instance's memory, with the value that it holds. */
  moveTo(memory: WebAssembly.Memory, address: number): void {
    const [view, numbers] = [new Uint8Array(memory.buffer, address, this.#size), new Float64Array(0)];
    view.set(this.#bytes());
    this.#memory = memory;
    this.#address = address;
    this.#view = view;
    this.#numbers = numbers;
  }

  /** A cell with no bytes yet takes whatever the next call into wasm puts in the register. */
  load(cell: Cell): void {
    if (cell === this.#held) return;
    this.evict();
    cell.register?.evict();
    if (cell.bytes) this.#bytes().set(cell.bytes);
    cell.register = this;
    this.#held = cell;
  }

  evict(): void {
    const held = this.#held;
    if (held === undefined) return;
    held.bytes ??= new Uint8Array(held.size ?? this.#size);
    held.bytes.set(held.bytes.length < this.#size ? this.#bytes().subarray(0, held.bytes.length) : this.#bytes());
    this.forget(held);
  }

  /** Lets go of a value that will not be used again, without copying it out. */
  forget(cell: Cell): void {
    if (cell !== this.#held) return;
    cell.register = undefined;
    this.#held = undefined;
  }

  /** These two are for a value that never changes, and so needs no cell. */
  read(): Uint8Array {
    return this.#bytes().slice();
  }

  write(bytes: Uint8Array): void {
    this.#bytes().set(bytes);
  }

  /** A register that holds only numbers, which both sides read and write in place. */
  numbers(): Float64Array {
    if (this.#numbers.length === 0)
      this.#numbers = new Float64Array(this.#memory.buffer, this.#address, this.#size / 8);
    return this.#numbers;
  }

  #bytes(): Uint8Array {
    // A view is emptied when the memory grows.
    if (this.#view.length === 0) this.#view = new Uint8Array(this.#memory.buffer, this.#address, this.#size);
    return this.#view;
  }
}

export type Layout<Name extends string> = [name: Name, address: number, size: number][];
