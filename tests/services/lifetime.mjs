// What every service does around its own work: find a port, announce itself, and end with its parent.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { createServer } from "node:net";
import { createInterface } from "node:readline";

export async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}

/** Prints the URL, and passes on each line of input. Cleaning up belongs in an `exit` listener. */
export async function serve(url, onLine = () => {}) {
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit());
  console.log(url);
  for await (const line of createInterface({ input: process.stdin })) onLine(line.trim());
  process.exit();
}

/** Runs a server until this process exits, and waits for the line of its log that says it is ready. */
export async function runUntilExit(program, flags, folder, ready) {
  const server = spawn(program, flags, { stdio: ["ignore", "pipe", "pipe"] });
  process.on("exit", () => {
    server.kill("SIGKILL");
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  });
  const log = [];
  await new Promise((resolve, reject) => {
    for (const input of [server.stdout, server.stderr]) {
      createInterface({ input }).on("line", (line) => log.push(line) && ready.test(line) && resolve());
    }
    server.on("close", () => reject(new Error(`${program} ended:\n${log.join("\n")}`)));
  });
}
