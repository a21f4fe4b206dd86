// The part of Upstash's REST protocol that its client uses for a script, in front of a real Redis.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";
import { serve } from "./lifetime.mjs";

async function run(command, isBase64) {
  const flags = ["-u", process.argv[2], "--json", ...command.map(String)];
  const { stdout } = await promisify(execFile)("redis-cli", flags);
  if (stdout.startsWith("error:")) return { error: JSON.parse(stdout.slice("error:".length)) };
  const result = JSON.parse(stdout);
  return { result: isBase64 ? Buffer.from(result).toString("base64") : result };
}

const server = createServer(async (request, response) => {
  const [body, isBase64] = [await json(request), request.headers["upstash-encoding"] === "base64"];
  const answer = await (request.url === "/pipeline"
    ? Promise.all(body.map((command) => run(command, isBase64)))
    : run(body, isBase64));
  response.writeHead(answer.error ? 400 : 200, { "content-type": "application/json" }).end(JSON.stringify(answer));
});
await once(server.listen(0, "127.0.0.1"), "listening");
await serve(`http://127.0.0.1:${server.address().port}`);
