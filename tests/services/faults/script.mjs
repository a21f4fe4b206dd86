// One script: which reply each request gets, and the record of what came.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { request as forward } from "node:http";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { sendDamaged } from "./damage.mjs";
import { send } from "./send.mjs";
import { sendStream } from "./streams.mjs";
import { gemini, openai } from "./vendors.mjs";

function expand({ waitMs = 1000, times = 1, ...reply }) {
  const preset = reply.gemini ? gemini[reply.gemini](waitMs) : reply.openai ? openai[reply.openai](waitMs) : {};
  return Array(times).fill({ ...preset, ...reply, headers: { ...preset.headers, ...reply.headers } });
}

function waitAskedBy(reply) {
  const header = (name) => Number(Object.entries(reply.headers ?? {}).find(([key]) => key.toLowerCase() === name)?.[1]);
  return reply.asks || header("retry-after-ms") || header("retry-after") * 1000 || 0;
}

export class Script {
  #requests = [];
  #served = 0;
  #notBefore = 0;
  #window = { index: 0, used: 0 };

  constructor({ replies = [{}], limit, proxy }) {
    if (proxy && !["127.0.0.1", "localhost"].includes(new URL(proxy.upstream).hostname)) {
      throw new Error("the proxy forwards to loopback only");
    }
    Object.assign(this, { replies: replies.flatMap(expand), limit, proxy });
  }

  log() {
    return { early: this.#requests.filter((request) => request.early).length, requests: this.#requests };
  }

  async handle(request, path, body, response) {
    const { method, headers, socket } = request;
    const at = performance.now();
    const entry = {
      method,
      path,
      headers,
      body: body.toString("base64"),
      at,
      early: at < this.#notBefore,
      port: socket.remotePort,
    };
    const number = this.#requests.push(entry);
    response.on("close", () => {
      entry.abandoned = !response.writableFinished;
    });

    const reply = this.#overLimit(at) ?? (this.proxy ? await this.#relay(entry, body, number) : this.#nextReply());
    entry.status = reply.fault ? null : (reply.status ?? 200);
    if (reply.delayMs) await sleep(reply.delayMs);
    this.#notBefore = Math.max(this.#notBefore, performance.now() + waitAskedBy(reply));
    if (reply.damaged) return sendDamaged(response, reply, entry);
    await (reply.stream ? sendStream(response, reply, entry) : send(response, reply));
  }

  #nextReply() {
    return this.replies[Math.min(this.#served++, this.replies.length - 1)];
  }

  #overLimit(at) {
    if (!this.limit) return;
    const { count, windowMs, retryAfter = true } = this.limit;
    const since = at - this.#requests[0].at;
    const index = Math.floor(since / windowMs);
    if (index !== this.#window.index) this.#window = { index, used: 0 };
    if (++this.#window.used <= count) return;
    const left = Math.ceil(((index + 1) * windowMs - since) / 1000);
    return { status: 429, headers: retryAfter ? { "retry-after": String(left) } : {}, body: "slow down" };
  }

  async #relay({ method, path, headers }, body, number) {
    const { upstream, drop = 0, seed = 0 } = this.proxy;
    const url = upstream.replace(/\/$/, "") + path;
    try {
      const [answer] = await once(forward(url, { method, headers, agent: false }).end(body), "response");
      const { connection, "keep-alive": keepAlive, "transfer-encoding": encoding, ...kept } = answer.headers;
      const reply = { status: answer.statusCode, headers: kept, body: await buffer(answer) };
      const draw = createHash("sha256").update(`${seed}:${number}`).digest().readUInt32BE() / 2 ** 32;
      return draw < drop ? { fault: "reset" } : reply;
    } catch {
      return { status: 502, body: "the upstream did not answer" };
    }
  }
}
