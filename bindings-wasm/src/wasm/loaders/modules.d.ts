// What build.mjs supplies.

/** A wasm module, in the form that the loader takes. */
declare module "#wasm/*" {
  const module: unknown;
  export default module;
}

/** A digest of the wasm module. Copies of the package can exchange state only if theirs are equal. */
declare const BUILD: string;

/** The fleet's script, and the SHA-1 by which Redis knows it. */
declare const FLEET_SCRIPT: string;
declare const FLEET_SCRIPT_SHA: string;

declare module "cloudflare:workers" {
  export function waitUntil(work: Promise<unknown>): void;
}
