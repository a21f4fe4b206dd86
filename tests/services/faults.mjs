import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { buffer } from "node:stream/consumers";
import { Script } from "./faults/script.mjs";
import { serve } from "./lifetime.mjs";

const scripts = [];

async function route(request, response) {
  const answer = (json) => response.setHeader("content-type", "application/json").end(JSON.stringify(json));
  const body = await buffer(request);
  const [, area, id, path] = request.url.match(/^\/(\w*)\/?(\d*)(.*)$/);
  if (area === "s" && scripts[id]) return scripts[id].handle(request, path || "/", body, response);
  if (area === "scripts" && scripts[id]) return answer(scripts[id].log());
  if (area === "scripts" && request.method === "POST") {
    const index = scripts.push(new Script(JSON.parse(body))) - 1;
    return answer({ url: `${origin}/s/${index}`, log: `${origin}/scripts/${index}` });
  }
  if (area === "dead") return answer({ url: `http://127.0.0.1:${dead.localPort}` });
  response.writeHead(404).end("no such script");
}

const server = createServer({ keepAliveTimeout: 600_000, headersTimeout: 0, requestTimeout: 0 }, (request, response) =>
  route(request, response).catch((error) =>
    response.headersSent ? response.destroy() : response.writeHead(418).end(String(error)),
  ),
).listen({ port: 0, host: "127.0.0.1", backlog: 4096 });
await once(server, "listening");
const origin = `http://127.0.0.1:${server.address().port}`;

// The near end of an open connection has a port that nothing listens on, and that nothing else is given.
const dead = connect({ port: server.address().port, host: "127.0.0.1", localAddress: "127.0.0.1" });
await once(dead, "connect");

await serve(origin);
