// Starts the built example. Without GEMINI_API_KEY it talks to a stand-in, at which every other question goes wrong.
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { NEXT_START, startNext } from "../../bindings-wasm/tests/services.mjs";
import { send } from "../../tests/services/faults/send.mjs";
import { sendStream } from "../../tests/services/faults/streams.mjs";
import { gemini } from "../../tests/services/faults/vendors.mjs";

const ANSWER =
  "This is the stand-in. Jitter spreads retries out, so that a crowd of clients does not come back at once.";
const answer = (out) => sendStream(out, { stream: "gemini", pieces: ANSWER.split(/(?= )/), gapMs: 60 }, {});
const breakOff = (out) => sendStream(out, { stream: "gemini", fail: "error" }, {});
const refuse = (reply) => (out) => sleep(600).then(() => send(out, reply));
/** The replies to each question in turn. A pacer slows down for a model that keeps giving 429s, so those are rare. */
const STORIES = [
  [breakOff, refuse(gemini.overloaded()), answer],
  [answer],
  [refuse(gemini.minute(2000)), answer],
  [answer],
];

/** Each question has a story of its own, so that two tabs do not take each other's replies. */
async function startStandIn() {
  const unfinished = new Map();
  let questions = 0;
  const server = createServer((request, out) => {
    const id = request.headers["x-request-id"];
    const [reply, ...rest] = unfinished.get(id) ?? STORIES[questions++ % STORIES.length];
    if (rest.length > 0) unfinished.set(id, rest);
    else unfinished.delete(id);
    request.resume();
    // A reply fails only when its client has left.
    reply(out).catch(() => out.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { GEMINI_API_KEY: "for-the-stand-in", GEMINI_BASE_URL: `http://127.0.0.1:${server.address().port}` };
}

const env = process.env.GEMINI_API_KEY ? {} : await startStandIn();
const onLine = (line) => line.startsWith("ritenta ") && console.log(line);
const flags = NEXT_START.with(-1, process.env.PORT ?? "3000");
const { url, stop } = await startNext(flags, { cwd: import.meta.dirname, env, onLine });
console.log(`The chat is at ${url}, against ${env.GEMINI_BASE_URL ? "the stand-in" : "the Gemini API"}.`);
process.once("SIGTERM", () => stop().then(() => process.exit()));
