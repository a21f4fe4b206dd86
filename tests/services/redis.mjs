import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort, serve } from "./lifetime.mjs";

const isCluster = process.argv[2] === "cluster";
const folder = mkdtempSync(join(tmpdir(), "ritenta-redis-"));
const ports = [await freePort(), ...(isCluster ? [await freePort(), await freePort()] : [])];
const servers = new Map();
const cli = (port, ...words) => spawnSync("redis-cli", ["-p", port, ...words], { encoding: "utf8" }).stdout;

async function until(isDone, what) {
  for (let tries = 0; !isDone(); tries++) {
    if (tries === 600) throw new Error(`redis-server did not ${what}`);
    await sleep(50);
  }
}

async function start(port) {
  const flags = ["--port", port, "--bind", "127.0.0.1", "--save", "", "--dir", folder];
  const cluster = [
    "--cluster-enabled",
    "yes",
    "--cluster-config-file",
    `${port}.conf`,
    "--cluster-port",
    await freePort(),
  ];
  servers.set(port, spawn("redis-server", [...flags, ...(isCluster ? cluster : [])], { stdio: "ignore" }));
  await until(() => cli(port, "ping").includes("PONG"), "start");
}

process.on("exit", () => {
  for (const server of servers.values()) server.kill("SIGKILL");
  rmSync(folder, { recursive: true, force: true });
});
await Promise.all(ports.map(start));
const [port] = ports;
if (isCluster) {
  cli(port, "--cluster", "create", ...ports.map((each) => `127.0.0.1:${each}`), "--cluster-yes");
  await until(() => ports.every((each) => cli(each, "cluster", "info").includes("cluster_state:ok")), "form a cluster");
}

const commands = {
  stop: () => servers.get(port).kill("SIGKILL") && once(servers.get(port), "exit"),
  start: () => start(port),
  freeze: () => servers.get(port).kill("SIGSTOP"),
  thaw: () => servers.get(port).kill("SIGCONT"),
  flush: () => cli(port, "flushall") + cli(port, "script", "flush"),
};
await serve(`redis://127.0.0.1:${port}`, async (line) => {
  await commands[line]();
  console.log("ok");
});
