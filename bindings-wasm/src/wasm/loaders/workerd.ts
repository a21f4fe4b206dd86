// workerd compiles nothing at run time, so the module is an import.

export const loader: string = "workerd";

export const compile = (module: unknown): WebAssembly.Module => module as WebAssembly.Module;
