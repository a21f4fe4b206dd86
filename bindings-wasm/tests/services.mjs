// Starts the repository's test services, and servers of a test's own, on loopback.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";

/** A Node program whose lines can be awaited one by one. */
export function startProgram(path, flags = [], options = {}) {
  const child = spawn(process.execPath, [path, ...flags], { stdio: ["pipe", "pipe", "inherit"], ...options });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const exited = once(child, "exit");
  const line = async () => (await lines.next()).value ?? Promise.reject(new Error(`${path} ended`));
  return { child, line, exited };
}

export async function startService(name, ...flags) {
  const { child, line, exited } = startProgram(join(import.meta.dirname, `../../tests/services/${name}.mjs`), flags);
  return {
    url: await line(),
    tell: (command) => child.stdin.write(`${command}\n`) && line(),
    stop: () => child.stdin.end() && exited,
  };
}

export async function startFaults() {
  const { url, stop } = await startService("faults");
  const plainFetch = globalThis.fetch;
  const ask = async (...request) => (await plainFetch(...request)).json();
  const script = async (definition) => {
    const made = await ask(`${url}/scripts`, { method: "POST", body: JSON.stringify(definition) });
    return { url: made.url, requests: async () => (await ask(made.log)).requests };
  };
  const { url: dead } = await ask(`${url}/dead`, { method: "POST" });
  return { script, replies: (...replies) => script({ replies }), dead, stop };
}

/** Listens until the test ends, and gives the port. */
export async function listen(test, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => {
    server.closeAllConnections?.();
    server.close();
  });
  return server.address().port;
}

/** Does `count` jobs, `workers` at a time. */
export async function inParallel(count, workers, job) {
  const results = [];
  let next = 0;
  const worker = async () => {
    for (let index = next++; index < count; index = next++) results[index] = await job(index);
  };
  await Promise.all(Array.from({ length: workers }, worker));
  return results;
}

/** Runs a Next.js server until it is ready. Each line that it prints goes to `onLine`. */
export async function startNext(flags, { cwd, env, onLine = () => {} }) {
  const settings = {
    cwd,
    env: { ...process.env, NEXT_TELEMETRY_DISABLED: "1", ...env },
    stdio: ["ignore", "pipe", "pipe"],
  };
  const child = spawn(process.execPath, flags, settings);
  const [closed, output] = [once(child, "close"), []];
  const url = await new Promise((resolve, reject) => {
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on("line", (line) => {
        output.push(line);
        onLine(line);
        if (line.includes("Ready")) resolve(output.join("\n").match(/http:\/\/127\.0\.0\.1:\d+/)[0]);
      });
    }
    closed.then(() => reject(new Error(`the server ended:\n${output.join("\n")}`)));
  });
  return { url, output, stop: () => child.kill() && closed };
}

export const NEXT_START = ["node_modules/next/dist/bin/next", "start", "--hostname", "127.0.0.1", "--port", "0"];
