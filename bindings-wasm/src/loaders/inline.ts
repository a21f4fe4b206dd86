// For Node, Deno and browsers. The bytes are in the bundle, since no path to a file survives every bundler.
import base64 from "#wasm";

export const loader: string = "inline";

export function compile(): WebAssembly.Module {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = text.charCodeAt(index);
  return new WebAssembly.Module(bytes);
}
