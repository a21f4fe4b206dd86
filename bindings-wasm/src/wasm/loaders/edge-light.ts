import module from "#wasm-module";

export const loader: string = "edge-light";

// In the sandbox of Next.js the module comes from another realm, and fails the glue's `instanceof`.
export const compile = (): WebAssembly.Module => Object.setPrototypeOf(module, WebAssembly.Module.prototype);
