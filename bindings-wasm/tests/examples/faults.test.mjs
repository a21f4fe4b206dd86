// Runs each example of the README, the jobs and the recipes that makes an HTTP request against the shared list of faults.
// The payment's page has a test of its own, with Stripe's replies.
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { GoogleGenAI } from "@google/genai";
import { eventually } from "../operations.mjs";
import { startFaults, startService } from "../services.mjs";
import { writeModules } from "./typescript.mjs";

const FAULTS = JSON.parse(readFileSync(join(import.meta.dirname, "../../../tests/services/recipe-faults.json")));
const text = '{"mood": "happy"}';
const WHOLE = {
  json: {
    status: "done",
    choices: [{ message: { content: text } }],
    candidates: [{ content: { parts: [{ text }] }, finishReason: "STOP" }],
  },
};
const STREAM = { stream: "gemini", pieces: [text] };

/** Each of these uses an example's exports, and says whether its work got done. */
const USES = {
  async route({ POST }, fault, _url, signal) {
    const response = await POST(new Request("http://app.test/", { method: "POST", body: "{}", signal }));
    const body = await response.text();
    if (fault.lasts) assert.ok(response.status === fault.status || body.includes(fault.words), body);
    return body.includes("happy");
  },
  script: () => true,
  webhook: async ({ deliver }, _fault, url) => (await deliver(url, { id: "1" })) === undefined,
  query: ({ client, jobQuery }, _fault, url) => client.fetchQuery(jobQuery(url)).finally(() => client.clear()),
  async batch({ labelAll }, _fault, baseUrl) {
    const gemini = new GoogleGenAI({ apiKey: "test", httpOptions: { baseUrl } });
    return (await labelAll([{ id: baseUrl, text: "Fine." }], gemini, { query() {} })).length === 0;
  },
};

function useOf(code) {
  if (/POST\(request/.test(code)) return "route";
  if (code.includes("hosts.of")) return "webhook";
  if (code.includes("jobQuery")) return "query";
  if (code.includes("labelAll")) return "batch";
  return /\burl\b(?!:)/.test(code) ? "script" : undefined;
}

/** Time limits are real, so the examples get short ones. Their waits are short already, or are made so. */
const hurried = (code) =>
  code
    .replace(/attemptTimeout: "\w+"/g, 'attemptTimeout: "1500ms"')
    .replace(/initialDelay: "\w+"/g, "initialDelay: 10")
    .replaceAll(", logger: console", "")
    .replace("  const redis = new", "  const redis = globalThis.client = new");

const examples = JSON.parse(process.env.RITENTA_BLOCKS)
  .filter(([page, code]) => /README|jobs|recipes/.test(page) && !page.includes("payment") && useOf(code))
  .map(([page, code]) => ({ page, code, use: useOf(code) }));
const modules = writeModules(
  "faults",
  examples.map(({ code }) => `${hurried(code)}\nexport {};`),
  `declare const REDIS_URL: string, url: string, body: string, apiKey: string, userOf: (request: Request) => string;
   declare var client: unknown;`,
);

const [faults, redis] = await Promise.all([startFaults(), startService("redis")]);
const folder = mkdtempSync(join(tmpdir(), "ritenta-faults-"));
process.chdir(folder);
after(async () => {
  await Promise.all([faults.stop(), redis.stop()]);
  rmSync(folder, { recursive: true });
});

/** Loads an example anew, so that nothing is remembered of an earlier fault, and uses it. */
async function run(t, index, fault, url, signal) {
  await redis.tell("flush");
  Object.assign(process.env, { GEMINI_API_KEY: "test", GEMINI_BASE_URL: url, REDIS_URL: redis.url });
  Object.assign(globalThis, { url, body: "{}", apiKey: "test", REDIS_URL: redis.url, model: undefined });
  globalThis.userOf = () => "ann";
  for (const quiet of ["log", "error"]) t.mock.method(console, quiet, () => {});
  const exported = await import(`${modules[index]}?${encodeURIComponent(fault.name)}`);
  t.after(() => (exported.redis ?? globalThis.client)?.disconnect());
  return USES[examples[index].use](exported, fault, url, signal);
}

test("the examples are found", () => assert.ok(examples.length >= 12, `${examples.length}`));

for (const [index, { page, code, use }] of examples.entries()) {
  const targets = code.includes("flash-lite") ? 2 : 1;
  for (const fault of FAULTS.filter(({ leaves }) => !leaves || use === "route")) {
    test(`example ${index + 1}, a ${use} in ${page}, meets ${fault.name}`, async (t) => {
      const answer = code.includes("streamText") ? STREAM : WHOLE;
      const script = await faults.replies(fault.reply, fault.lasts ? fault.reply : answer);
      const client = new AbortController();
      const running = run(t, index, fault, script.url, client.signal);
      const mayThrow = fault.leaves || (fault.lasts && use !== "route");
      const ending = mayThrow ? running.catch(() => false) : running;
      if (fault.leaves) {
        await eventually(async () => (await script.requests()).length > 0);
        client.abort();
        await eventually(async () => (await script.requests())[0].abandoned);
      }
      const isDone = await ending;
      const requests = await script.requests();
      assert.equal(requests.length, fault.leaves ? 1 : fault.lasts ? targets : 2);
      if (use !== "script") assert.equal(Boolean(isDone), !fault.lasts && !fault.leaves);
      assert.equal(new Set(requests.map(({ headers }) => headers["idempotency-key"])).size, 1);
      if (targets === 1) assert.ok(!requests.some(({ early }) => early));
    });
  }
}
