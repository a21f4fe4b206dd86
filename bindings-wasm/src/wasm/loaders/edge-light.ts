export const loader: string = "edge-light";

// In the sandbox of Next.js the module comes from another realm, and fails the glue's `instanceof`.
export const compile = (module: unknown): WebAssembly.Module =>
  Object.setPrototypeOf(module, WebAssembly.Module.prototype);

export const waitUntil: ((work: Promise<unknown>) => void) | undefined = undefined;
