// Serves the checkout that a module exports as POST, and prints its URL: payment-worker.mjs MODULE
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

const { POST } = await import(process.argv[2]);
const server = createServer(async (incoming, outgoing) => {
  const { method, headers, url } = incoming;
  const request = new Request(`http://127.0.0.1${url}`, { method, headers, body: await buffer(incoming) });
  // A framework answers a handler's error with a 500.
  const response = await POST(request).catch(() => new Response(null, { status: 500 }));
  outgoing.writeHead(response.status, [...response.headers]).end(Buffer.from(await response.arrayBuffer()));
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
process.stdin.on("close", () => process.exit()).resume();
