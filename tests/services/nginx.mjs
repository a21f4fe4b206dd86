import { spawn } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort, serve } from "./lifetime.mjs";

const [rate = "10r/s", burst] = process.argv.slice(2);
const folder = mkdtempSync(join(tmpdir(), "ritenta-nginx-"));
const port = await freePort();
const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((name) => `${name}_temp_path ${folder};`);

// `return` runs before limit_req, so the limited location reaches it through try_files.
writeFileSync(
  join(folder, "nginx.conf"),
  `daemon off; master_process off; pid ${folder}/pid; error_log stderr crit;
  events { worker_connections 1024; }
  http {
    access_log off; ${temporary.join(" ")}
    limit_req_zone $server_port zone=all:1m rate=${rate};
    limit_req_status 429;
    server {
      listen 127.0.0.1:${port};
      location = /ready { return 204; }
      location / { limit_req zone=all ${burst ? `burst=${burst} nodelay` : ""}; try_files /absent @ok; }
      location @ok { return 200 "ok"; }
    }
  }`,
);
const nginx = spawn("nginx", ["-p", folder, "-c", "nginx.conf", "-e", "stderr"], {
  stdio: ["ignore", "ignore", "inherit"],
  env: { PATH: `${process.env.PATH}:/usr/sbin` },
});
nginx.on("exit", () => process.exit(1));
process.on("exit", () => {
  nginx.kill();
  rmSync(folder, { recursive: true });
});

const url = `http://127.0.0.1:${port}`;
for (let tries = 0; !(await fetch(`${url}/ready`).catch(() => false)); tries++) {
  if (tries === 200) throw new Error("nginx did not start");
  await sleep(50);
}
await serve(url);
