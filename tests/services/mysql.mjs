import { execFileSync } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { freePort, runUntilExit, serve } from "./lifetime.mjs";

const [folder, port] = [mkdtempSync(join(tmpdir(), "ritenta-mysql-")), await freePort()];
const flags = ["--no-defaults", `--datadir=${folder}/data`, `--user=${userInfo().username}`, "--skip-log-bin"];
execFileSync("mysqld", [...flags, "--initialize-insecure"], { stdio: "pipe" });
const address = [`--port=${port}`, "--bind-address=127.0.0.1", `--socket=${folder}/socket`, "--mysqlx=OFF"];
await runUntilExit("mysqld", [...flags, ...address], folder, /ready for connections/);
await serve(`mysql://root@127.0.0.1:${port}/mysql`);
