import { execFileSync, spawn } from "node:child_process";
import { chmodSync, existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { freePort, serve } from "./lifetime.mjs";

const [upstream, schema = "public"] = [new URL(process.argv[2]), process.argv[3]];
const [folder, port] = [mkdtempSync(join(tmpdir(), "ritenta-pgbouncer-")), await freePort()];
chmodSync(folder, 0o755);
// Few server connections, taken in turn, make sure that a client's statements land on different ones.
const settings = `[databases]
postgres = host=127.0.0.1 port=${upstream.port} user=postgres connect_query='SET search_path = ${schema}'
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
log_connections = 0
log_disconnections = 0
`;
writeFileSync(join(folder, "pgbouncer.ini"), settings);

// PgBouncer refuses to run as root, and Debian keeps it off a user's PATH.
const id = (flag) => Number(execFileSync("id", [flag, "postgres"]));
const user = process.getuid() === 0 ? { uid: id("-u"), gid: id("-g") } : {};
const program = existsSync("/usr/sbin/pgbouncer") ? "/usr/sbin/pgbouncer" : "pgbouncer";
const server = spawn(program, ["pgbouncer.ini"], { ...user, cwd: folder, stdio: ["ignore", "ignore", "pipe"] });
process.on("exit", () => {
  server.kill("SIGKILL");
  rmSync(folder, { recursive: true });
});

const log = [];
await new Promise((resolve, reject) => {
  createInterface({ input: server.stderr }).on("line", (line) =>
    line.includes("process up") ? resolve() : log.push(line),
  );
  server.on("close", () => reject(new Error(`PgBouncer ended:\n${log.join("\n")}`)));
});
await serve(`postgresql://postgres@127.0.0.1:${port}/postgres`);
