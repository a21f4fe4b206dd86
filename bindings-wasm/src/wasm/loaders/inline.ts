// For Node, Deno and browsers. The bytes are in the bundle as base64, since no path to a file survives every bundler.

export const loader: string = "inline";

export function compile(): WebAssembly.Module {
  const text = atob(WASM);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new WebAssembly.Module(bytes);
}
