// What build.mjs supplies.

declare const WASM: { decoder: number[]; text: string; length: number; bytesByRank: number[] };

declare module "#wasm-module" {
  const module: WebAssembly.Module;
  export default module;
}

/** A digest of the wasm module. Copies of the package can exchange state only if theirs are equal. */
declare const BUILD: string;
