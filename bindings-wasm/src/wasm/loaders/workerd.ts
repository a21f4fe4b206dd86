// workerd compiles nothing at run time, so the module is an import.

export const loader: string = "workerd";

export const compile = (module: unknown): WebAssembly.Module => module as WebAssembly.Module;

let workers: { waitUntil?(work: Promise<unknown>): void } | undefined;

// A bundler that does not know this module lets an import of it pass only if its failure is caught.
void import("cloudflare:workers")
  .then((module) => {
    workers = module;
  })
  .catch(() => {});

export const waitUntil: ((work: Promise<unknown>) => void) | undefined = (work) => workers?.waitUntil?.(work);
