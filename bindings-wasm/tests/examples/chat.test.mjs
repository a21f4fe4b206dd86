// The example's chat page in Chromium, whose path is in CHROMIUM, and its streaming route.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { chromium } from "playwright-core";
import { eventually } from "../operations.mjs";
import { NEXT_START, startFaults, startNext, startProgram, startService } from "../services.mjs";

const cwd = join(import.meta.dirname, "../../../examples/nextjs");
const [faults, browser] = await Promise.all([startFaults(), chromium.launch({ executablePath: process.env.CHROMIUM })]);
after(() => Promise.all([faults.stop(), browser.close()]));

async function startAgainst(t, script, more) {
  const env = { GEMINI_API_KEY: "for-the-stand-in", GEMINI_BASE_URL: script.url, REDIS_URL: "", ...more };
  const server = await startNext(NEXT_START, { cwd, env });
  t.after(server.stop);
  return server.url;
}

async function ask(url, question) {
  const page = await browser.newPage();
  await page.goto(url, { waitUntil: "networkidle" });
  await page.getByLabel("Question").fill(question);
  await page.getByRole("button").click();
  await page.locator("li").first().waitFor();
  return page;
}

async function ended(page) {
  await page.locator("button:enabled").waitFor();
  return { steps: await page.locator("li").allTextContents(), text: await page.locator("article p").textContent() };
}

test("with no key and no Redis, the page shows a failover, a wait and a retry, and then the answer", async (t) => {
  const env = { ...process.env, PORT: "0", GEMINI_API_KEY: "", REDIS_URL: "" };
  const { child, line, exited } = startProgram(join(cwd, "chat.mjs"), [], { env });
  t.after(() => child.kill() && exited);
  const page = await ask((await line()).match(/http:[^,]+/)[0], "<b>Why?</b>");
  const { steps, text } = await ended(page);
  assert.deepEqual(
    steps.map((step) => step.replace(/[\d.]+ s/, "2 s")),
    [
      "Asking gemini-flash-latest.",
      "gemini-flash-latest failed. Failing over.",
      "Asking gemini-flash-lite-latest.",
      "gemini-flash-lite-latest is over its limit. Waiting 2 s, then retrying.",
      "Asking gemini-flash-latest.",
    ],
  );
  assert.match(text, /^This is the stand-in\..*at once\.$/);
  assert.equal(await page.locator("h2").textContent(), "<b>Why?</b>");
});

test("text shows while the stream is still open, and closing the page closes the request to Gemini", async (t) => {
  const script = await faults.replies({ stream: "gemini", fail: "stall", after: 1 });
  const page = await ask(await startAgainst(t, script), "Hi");
  await page.getByText("Hello").waitFor();
  assert.equal((await script.requests())[0].abandoned, undefined);
  await page.close();
  await eventually(async () => (await script.requests())[0].abandoned);
});

test("with REDIS_URL, a second instance does not ask a model that the first found spent", async (t) => {
  const [redis, script] = [
    await startService("redis"),
    await faults.replies({ gemini: "daily" }, { stream: "gemini" }),
  ];
  t.after(redis.stop);
  const results = [];
  for (const _ of [1, 2])
    results.push(await ended(await ask(await startAgainst(t, script, { REDIS_URL: redis.url }), "Hi")));
  assert.deepEqual(results[1], { steps: ["Asking gemini-flash-lite-latest."], text: "Hello world" });
});

test("the streaming route answers with a status until its first token, and breaks off after it", async (t) => {
  const script = await faults.replies(
    { gemini: "minute", waitMs: 90_000 },
    { stream: "gemini", fail: "cut", after: 1, gapMs: 200 },
  );
  const url = await startAgainst(t, script);
  const post = () => fetch(`${url}/api/stream`, { method: "POST", body: "Hi" });
  const { status, headers } = await post();
  assert.deepEqual([status, headers.get("retry-after")], [429, "90"]);
  await assert.rejects(post().then((response) => response.text()));
  assert.equal((await script.requests()).length, 2);
});
