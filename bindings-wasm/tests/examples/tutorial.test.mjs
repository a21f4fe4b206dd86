// Calls each step of docs/jobs/model.md in Next.js, and holds it to the log lines and the result that the page shows.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { eventually } from "../operations.mjs";
import { NEXT_START, startFaults, startNext, startService } from "../services.mjs";

const [faults, redis] = await Promise.all([startFaults(), startService("redis")]);
after(() => Promise.all([faults.stop(), redis.stop()]));

const ANSWER = { gemini: "ok" };
/** What Gemini replies at each step, and how many calls are spread over how many instances. The last call counts. */
const SCENES = [
  { replies: [{ gemini: "daily" }, ANSWER] },
  { replies: [ANSWER], calls: 26, instances: 2 },
  { replies: [{ stream: "gemini", fail: "error" }, { stream: "gemini" }] },
];
const SHOWN = JSON.parse(process.env.RITENTA_RESULTS);
assert.equal(SHOWN.length, SCENES.length);

/** A stream for `useChat` carries its text in pieces. */
const textOf = (body) => [...body.matchAll(/"delta":"(.*?)"/g)].map(([, piece]) => piece).join("") || body;

for (const [index, { replies, calls = 1, instances = 1 }] of SCENES.entries()) {
  test(`step ${index + 1} gives what the page shows`, async (t) => {
    await redis.tell("flush");
    const [script, lines] = [await faults.replies(...replies), []];
    const options = {
      cwd: join(import.meta.dirname, "../../../examples/nextjs"),
      env: { GEMINI_API_KEY: "for-the-stand-in", GEMINI_BASE_URL: script.url, REDIS_URL: redis.url },
      onLine: (line) => line.startsWith("ritenta event=") && lines.push(line),
    };
    const start = () => startNext([...NEXT_START, process.env.RITENTA_TUTORIAL], options);
    const servers = await Promise.all(Array.from({ length: instances }, start));
    t.after(() => Promise.all(servers.map(({ stop }) => stop())));
    let result;
    for (let call = 0; call < calls; call++) {
      const response = await fetch(`${servers[call % instances].url}/${index + 1}`, { method: "POST", body: "Hi" });
      const wait = response.headers.has("retry-after") ? `Retry-After: ${response.headers.get("retry-after")}` : "";
      result = ["HTTP", response.status, wait, textOf(await response.text())].filter(Boolean).join(" ");
    }

    const shown = SHOWN[index].trim().split("\n");
    await eventually(() => lines.length >= shown.length - 1);
    // An ellipsis stands for a value that differs from run to run. Warnings and other lines come through two pipes.
    const matches = (line, model) =>
      new RegExp(`^${model.replace(/[.{}]/g, "\\$&").replaceAll("…", "\\S+")}$`).test(line);
    const seen = [...lines, result].map((line) => shown.find((model) => matches(line, model)) ?? line);
    assert.deepEqual(seen.sort(), shown.sort());
  });
}
