// workerd compiles nothing at run time, so the module is an import.
import module from "#wasm-module";

export const loader: string = "workerd";

export const compile = (): WebAssembly.Module => module;
