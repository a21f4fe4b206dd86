// For Node, Bun and Deno. A server does not download its code, so the module is left as it is, and starts sooner.
declare const Buffer: { from(text: string, encoding: "base64"): Uint8Array<ArrayBuffer> };

export const loader: string = "inline";

export const compile = (module: unknown): WebAssembly.Module =>
  new WebAssembly.Module(Buffer.from(module as string, "base64"));

export const waitUntil: ((work: Promise<unknown>) => void) | undefined = undefined;
