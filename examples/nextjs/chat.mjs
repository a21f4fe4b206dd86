// Starts the built example. Without GEMINI_API_KEY it talks to a stand-in, at which every question goes wrong twice.
import { NEXT_START, startFaults, startNext } from "../../bindings-wasm/tests/services.mjs";

const ANSWER =
  "This is the stand-in. Jitter spreads retries out, so that a crowd of clients does not come back at once.";
const STORY = [
  { stream: "gemini", fail: "error" },
  { gemini: "minute", waitMs: 3000, delayMs: 600 },
  { stream: "gemini", pieces: ANSWER.split(/(?= )/), gapMs: 60 },
];

const env = {};
if (!process.env.GEMINI_API_KEY) {
  const { url } = await (await startFaults()).script({ replies: Array(1000).fill(STORY).flat() });
  Object.assign(env, { GEMINI_API_KEY: "for-the-stand-in", GEMINI_BASE_URL: url });
}
const onLine = (line) => line.startsWith("ritenta ") && console.log(line);
const flags = NEXT_START.with(-1, process.env.PORT ?? "3000");
const { url, stop } = await startNext(flags, { cwd: import.meta.dirname, env, onLine });
console.log(`The chat is at ${url}, against ${env.GEMINI_BASE_URL ? "the stand-in" : "the Gemini API"}.`);
process.once("SIGTERM", () => stop().then(() => process.exit()));
