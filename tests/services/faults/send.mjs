// Puts one reply on the wire, or fails to in the way that it says.
import { setTimeout as sleep } from "node:timers/promises";

export async function send(response, { status = 200, headers = {}, json, size, trickleMs, fault, ...reply }) {
  const { socket } = response;
  if (fault === "hang" || !socket) return;
  if (fault === "reset") return socket.resetAndDestroy();
  if (fault === "close") return socket.end();
  if (fault === "garbage") return socket.end("this is not HTTP\r\n\r\n");

  const body = size ? Buffer.alloc(size, "x") : Buffer.from(json ? JSON.stringify(json) : (reply.body ?? "ok"));
  response.setHeader("content-type", json ? "application/json" : "text/plain");
  response.setHeader("content-length", body.length);
  response.writeHead(status, headers);
  if (fault === "cut") return response.write(body.subarray(0, body.length >> 1), () => socket.end());
  if (fault === "stall") return response.write(body.subarray(0, body.length >> 1));
  if (!trickleMs) return response.end(body);

  response.flushHeaders();
  const piece = Math.ceil(body.length / 10);
  for (let sent = 0; sent < body.length && !socket.destroyed; sent += piece) {
    await sleep(trickleMs);
    response.write(body.subarray(sent, sent + piece));
  }
  response.end();
}
