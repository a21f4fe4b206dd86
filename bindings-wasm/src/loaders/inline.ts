// For Node, Deno and browsers. The bytes are in the bundle, since no path to a file survives every bundler.
// decoder.wat describes how they are written.

export const loader: string = "inline";

const PAGE = 65_536;

export function compile(): WebAssembly.Module {
  const { decoder, bytesByRank, text, length } = WASM;
  const start = bytesByRank.length;
  const memory = new WebAssembly.Memory({ initial: Math.ceil((start + text.length) / PAGE) });
  const bytes = new Uint8Array(memory.buffer);
  bytes.set(bytesByRank);
  new TextEncoder().encodeInto(text, bytes.subarray(start));
  const { exports } = new WebAssembly.Instance(new WebAssembly.Module(new Uint8Array(decoder)), { js: { memory } });
  (exports.decode as (end: number) => void)(start + length);
  return new WebAssembly.Module(bytes.subarray(start, start + length));
}
