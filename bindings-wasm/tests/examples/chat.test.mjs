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
  // Next.js waits for its open connections before it exits.
  t.after(() => Promise.all(browser.contexts().map((context) => context.close())).then(server.stop));
  return server.url;
}

async function askOn(page, question) {
  await page.getByLabel("Question").fill(question);
  await page.getByRole("button", { name: "Ask" }).click();
  await page.getByRole("heading", { name: question }).waitFor();
  return page;
}

async function ask(url, question, viewport) {
  const page = await browser.newPage({ viewport });
  await page.goto(url, { waitUntil: "networkidle" });
  return askOn(page, question);
}

/** What the newest turn shows once it is over. */
async function ended(page) {
  await page.getByRole("button", { name: "Ask" }).waitFor();
  const texts = (selector) => page.locator("article").last().locator(selector).allTextContents();
  return { steps: await texts("li"), text: (await texts(".answer"))[0], stop: (await texts(".stop"))[0] };
}

test("with no key and no Redis, a dozen questions in a row are answered, and none waits long for the pacer", async (t) => {
  const env = { ...process.env, PORT: "0", GEMINI_API_KEY: "", REDIS_URL: "" };
  const { child, line, exited } = startProgram(join(cwd, "chat.mjs"), [], { env });
  t.after(() => child.kill() && exited);
  const url = (await line()).match(/http:[^,]+/)[0];
  const page = await ask(url, "<b>Why?</b>");
  const told = [await ended(page)];
  assert.equal(await page.locator("h2").textContent(), "<b>Why?</b>");
  assert.match(told[0].steps.join(" "), /failed\. Moving on.*failed\. Waiting.*gemini-flash\S* answered\.$/);
  for (let number = 2; number <= 12; number++) told.push(await ended(await askOn(page, `Question ${number}.`)));
  assert.match(told[2].steps[0], /is over its limit/);
  for (const { steps, text } of told) {
    assert.match(text, /^This is the stand-in\..*at once\.$/);
    assert.doesNotMatch(steps.join(" "), /Waiting \d\d+ s|minutes/);
  }
});

test("a question that is typed before the scripts load is the one that a double click sends", async (t) => {
  const script = await faults.replies({ stream: "gemini", firstMs: 1500 });
  const [page, scripts] = [await browser.newPage(), {}];
  const mayLoad = new Promise((resolve) => Object.assign(scripts, { resolve }));
  await page.route("**/*.js*", (route) => mayLoad.then(() => route.continue()));
  await page.goto(await startAgainst(t, script), { waitUntil: "commit" });
  await page.getByLabel("Question").fill("Typed early");
  scripts.resolve();
  await page.getByRole("button", { name: "Ask" }).dblclick({ delay: 50 });
  await page.getByText(/^Waiting for the model: \d+ s/).waitFor();
  assert.deepEqual([(await ended(page)).text, await page.locator("h2").textContent()], ["Hello world", "Typed early"]);
});

test("on a phone, the newest answer and the input stay on the screen, and the input keeps the focus", async (t) => {
  const script = await faults.replies({ stream: "gemini", pieces: ["Many words. "], repeat: 60 });
  const page = await ask(await startAgainst(t, script), "First", { width: 360, height: 640 });
  for (const question of ["Second", "Third"]) await ended(page).then(() => askOn(page, question));
  await ended(page);
  const [answer, input] = [
    await page.locator(".answer").last().boundingBox(),
    await page.locator("input").boundingBox(),
  ];
  const end = answer.y + answer.height;
  assert.ok(end > 100 && end <= input.y && input.y + input.height <= 640, JSON.stringify([answer, input]));
  assert.equal(await page.evaluate(() => document.activeElement.ariaLabel), "Question");
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
});

test("a stop is explained in plain words, and gives the question back", async (t) => {
  const blocked = `data: ${JSON.stringify({ promptFeedback: { blockReason: "SAFETY" } })}\n\n`;
  const empty = `data: ${JSON.stringify({ candidates: [{ content: { parts: [] }, finishReason: "STOP" }] })}\n\n`;
  const region = {
    code: 400,
    status: "FAILED_PRECONDITION",
    message: "User location is not supported for the API use.",
  };
  for (const [reply, expected] of [
    [{ headers: { "content-type": "text/event-stream" }, body: empty }, /empty answer/],
    [{ status: 400, json: { error: region } }, /will not help/],
    [{ status: 404 }, /will not help/],
    [{ gemini: "bad-key" }, /refused this app's access/],
    [{ gemini: "minute", waitMs: 90_000 }, /rate limit has been reached\. Try again in \d+ seconds/],
    [{ gemini: "daily" }, /quota is spent\. Try again in/],
    [{ headers: { "content-type": "text/event-stream" }, body: blocked }, /filter blocked/],
    [{ stream: "gemini", fail: "cut", after: 1, gapMs: 200 }, /broke off/],
  ]) {
    await t.test(`${expected}`, async (t) => {
      const page = await ask(await startAgainst(t, await faults.replies(reply)), "Why?");
      assert.match((await ended(page)).stop, expected);
      assert.equal(await page.getByLabel("Question").inputValue(), "Why?");
    });
  }
});

test("a wait that comes before any attempt is shown, and Stop ends it", async (t) => {
  const url = await startAgainst(t, await faults.replies({ gemini: "minute", waitMs: 35_000 }));
  await (await ask(url, "First")).getByText("to try again").waitFor();
  const page = await ask(url, "Second");
  await page.getByText(/^Waiting \d+ s for a/).waitFor();
  await page.getByText(/^Asking in \d+ s/).waitFor();
  await page.getByRole("button", { name: "Stop" }).click();
  assert.equal((await ended(page)).stop, "You stopped it.");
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
  assert.deepEqual(results[1], { steps: ["gemini-flash-lite-latest answered."], text: "Hello world", stop: undefined });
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
