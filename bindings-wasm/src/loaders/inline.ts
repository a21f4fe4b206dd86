// For Node, Deno and browsers. The bytes are in the bundle, since no path to a file survives every bundler.
import { FIRST, PAIRED, SYMBOLS } from "./alphabet.js";

export const loader: string = "inline";

export function compile(): WebAssembly.Module {
  const { text, length, bytesByRank } = WASM;
  const symbols = new TextEncoder().encode(text);
  const bytes = new Uint8Array(length);
  for (let from = 0, to = 0; to < length; to++) {
    let rank = (symbols[from++] as number) - FIRST;
    if (rank >= PAIRED) rank = PAIRED + (rank - PAIRED) * SYMBOLS + (symbols[from++] as number) - FIRST;
    bytes[to] = bytesByRank[rank] as number;
  }
  return new WebAssembly.Module(bytes);
}
