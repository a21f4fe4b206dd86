// For browsers. The module is in the bundle, since no path to a file survives every bundler. It is
// deflated first, because gzip does poorly on the base64 of plain bytes.
import { inflateSync } from "fflate";

export const loader: string = "inline";

export function compile(module: unknown): WebAssembly.Module {
  const text = atob(module as string);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  /*! Includes fflate, by Arjun Barrett, under the MIT licence. */
  return new WebAssembly.Module(inflateSync(bytes));
}

export const waitUntil: ((work: Promise<unknown>) => void) | undefined = undefined;
