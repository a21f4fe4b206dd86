// A policy as the binding holds it, and the cache that makes inline options as cheap as a kept policy.
import { checked } from "../errors.js";
import { type Core, core } from "../wasm/instance.js";
import { Cell } from "../wasm/register.js";

export interface Rules {
  readonly cell: Cell;
  readonly fingerprint: string;
  readonly firstTimeout: number | undefined;
}

/** Takes the policy that `make` gets from the core. */
export function compileRules(make: (wasm: Core["wasm"]) => [Uint8Array, string, number?]): Rules {
  const [bytes, fingerprint, firstTimeout] = checked(() => make(core().wasm));
  return { cell: new Cell(bytes), fingerprint, firstTimeout };
}

/** The wasm module, with this policy in its register. */
export function withRules(rules: Rules): Core["wasm"] {
  core().policy.load(rules.cell);
  return core().wasm;
}

/** Those of a `Policy`, which options beside it may change. */
export interface KeptRules extends Rules {
  with(options: object): KeptRules;
}

/** The cache starts afresh past this many branches, so options that never repeat cannot fill the heap. */
const MAX_BRANCHES = 512;
/** No valid option is deeper or wider, so a value that is goes uncached to the core, which refuses it. */
const MAX_DEPTH = 3;
const MAX_WIDTH = 32;
const [LIST, OBJECT, END] = [{}, {}, {}];

let branches = 0;

/** A point in a trie of option names and values. Walking it allocates nothing once the path exists. */
export class Branch {
  rules: Rules | undefined;
  readonly #token: unknown;
  #last: Branch | undefined;
  #children: Map<unknown, Branch> | undefined;

  constructor(token?: unknown) {
    this.#token = token;
  }

  follow(key: string, value: unknown, depth = 0): Branch {
    return this.#step(key).#value(value, depth);
  }

  /** The branch for these options as changes to a kept policy. */
  over(kept: Rules): Branch {
    return this.#step(kept);
  }

  #value(value: unknown, depth: number): Branch {
    return typeof value === "object" && value !== null ? this.#contents(value, depth + 1) : this.#step(value);
  }

  #contents(value: object, depth: number): Branch {
    const isList = Array.isArray(value);
    const items: unknown[] = isList ? value : Object.keys(value);
    if (depth > MAX_DEPTH || items.length > MAX_WIDTH) return new Branch();
    let branch = this.#step(isList ? LIST : OBJECT);
    for (const item of items) {
      branch = isList
        ? branch.#value(item, depth)
        : branch.follow(item as string, Reflect.get(value, item as string), depth);
    }
    return branch.#step(END);
  }

  #step(token: unknown): Branch {
    const last = this.#last;
    return last !== undefined && last.#token === token ? last : this.#find(token);
  }

  #find(token: unknown): Branch {
    this.#children ??= new Map();
    this.#last = this.#children.get(token);
    if (this.#last === undefined) {
      this.#last = new Branch(token);
      this.#children.set(token, this.#last);
      branches++;
    }
    return this.#last;
  }
}

let root = new Branch();

export function cacheRoot(): Branch {
  if (branches > MAX_BRANCHES) {
    root = new Branch();
    branches = 0;
  }
  return root;
}
