import { execFileSync } from "node:child_process";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { freePort, serve } from "./lifetime.mjs";

// Debian keeps the server's programs off the PATH.
const versions = "/usr/lib/postgresql";
const bin = existsSync(versions) ? join(versions, readdirSync(versions).sort().at(-1), "bin") : "";
const folder = mkdtempSync(join(tmpdir(), "ritenta-postgres-"));
const data = join(folder, "data");
const port = await freePort();

// PostgreSQL refuses to run as root.
const id = (flag) => Number(execFileSync("id", [flag, "postgres"]));
const user = process.getuid() === 0 ? { uid: id("-u"), gid: id("-g") } : {};
if (user.uid) chownSync(folder, user.uid, user.gid);

const run = (program, ...flags) => execFileSync(join(bin, program), flags, { ...user, cwd: folder, stdio: "pipe" });
const settings = `-p ${port} -h 127.0.0.1 -k ${folder} -c fsync=off -c deadlock_timeout=50ms -c max_connections=200`;
const control = (action) => run("pg_ctl", action, "-D", data, "-l", join(folder, "log"), "-m", "fast", "-o", settings);

process.on("exit", () => {
  if (existsSync(join(data, "postmaster.pid"))) run("pg_ctl", "stop", "-D", data, "-m", "immediate");
  rmSync(folder, { recursive: true });
});
run("initdb", "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync");
control("start");

await serve(`postgresql://postgres@127.0.0.1:${port}/postgres`, (action) => {
  if (!["stop", "start", "restart"].includes(action)) throw new Error(`unknown command: ${action}`);
  control(action);
  console.log("ok");
});
