// What every service does around its own work: find a port, announce itself, and end with its parent.
import { once } from "node:events";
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
