// Bundling workers from the project, and serving them with the real workerd on loopback.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, writeFileSync } from "node:fs";
import { builtinModules, createRequire } from "node:module";
import { join } from "node:path";
import { project } from "./consumer.mjs";

export const installed = createRequire(`${project}/`);

/** What Wrangler does for a CommonJS package, such as pg, that requires Node's modules. */
export const WITH_NODE = {
  external: ["cloudflare:*", "node:*", ...builtinModules],
  banner: { js: 'import { createRequire } from "node:module"; const require = createRequire("/");' },
};

/** The first worker gets the requests, and reaches each other one by its name. Gives the address. */
export async function startWorkerd(t, workers, flags) {
  const folder = mkdtempSync(join(project, "workerd-"));
  const names = Object.keys(workers);
  const services = [];
  for (const [name, { file, ...options }] of Object.entries(workers)) {
    const bundling = { bundle: true, format: "esm", conditions: ["workerd"], loader: { ".wasm": "copy" }, ...options };
    await installed("esbuild").build({
      ...bundling,
      entryPoints: { main: join(project, file) },
      outdir: join(folder, name),
    });
    const wasm = readdirSync(join(folder, name)).filter((each) => each.endsWith(".wasm"));
    const modules = [["main.js", "esModule"], ...wasm.map((each) => [each, "wasm"])].map(
      ([each, type]) => `(name = "${each}", ${type} = embed "${name}/${each}")`,
    );
    const bindings = names.slice(1).map((other) => `(name = "${other}", service = "${other}")`);
    const settings = `compatibilityDate = "2025-10-01", compatibilityFlags = ${JSON.stringify(flags)}`;
    services.push(`(name = "${name}", worker = (modules = [${modules}], bindings = [${bindings}], ${settings}))`);
  }
  writeFileSync(
    join(folder, "config.capnp"),
    `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (
      services = [${services}, (name = "internet", network = (allow = ["127.0.0.1/32"]))],
      sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "${names[0]}")],
    );`,
  );
  const stdio = ["ignore", "inherit", "inherit", "pipe"];
  const workerd = spawn(installed("workerd").default, ["serve", "config.capnp", "--control-fd=3"], {
    cwd: folder,
    stdio,
  });
  t.after(() => workerd.kill("SIGKILL"));
  const ended = once(workerd, "exit").then(() => Promise.reject(new Error("workerd has ended")));
  const { port } = JSON.parse(await Promise.race([once(workerd.stdio[3], "data"), ended]));
  return `http://127.0.0.1:${port}`;
}
