import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { freePort, runUntilExit, serve } from "./lifetime.mjs";

const [folder, port] = [mkdtempSync(join(tmpdir(), "ritenta-mongodb-")), await freePort()];
const flags = ["--dbpath", folder, "--port", port, "--bind_ip", "127.0.0.1", "--nounixsocket", "--replSet", "one"];
await runUntilExit("mongod", [...flags, "--setParameter", "enableTestCommands=1"], folder, /Waiting for connections/);
await serve(`mongodb://127.0.0.1:${port}`);
