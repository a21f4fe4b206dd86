import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { Policy } from "ritenta";
import { launch, open } from "../browser.mjs";

const browser = await launch();
after(() => browser.close());

function onPage(name, check, viewport) {
  test(name, async () => {
    const page = await open(browser, viewport);
    const errors = [];
    page.on("pageerror", (error) => errors.push(error));
    page.on("request", (request) => errors.push(request.url()));
    await check(page);
    assert.deepEqual(errors, []);
    await page.context().close();
  });
}

async function fill(page, fields) {
  const blank = { maxAttempts: "", initialDelay: "", maxDelay: "", deadline: "" };
  for (const [name, text] of Object.entries({ ...blank, ...fields })) await page.fill(`#${name}`, text);
}

const texts = (page, selector) => page.locator(selector).allTextContents();

onPage("editing a policy redraws its waits, bands and bounds", async (page) => {
  await fill(page, { initialDelay: "1s" });
  assert.deepEqual(await texts(page, "#bounds dd"), ["5", "7.5 s", "15 s", "no bound"]);
  const heights = await page.$$eval("#waits rect", (bars) => bars.map((bar) => bar.height.baseVal.value));
  assert.deepEqual(
    heights.map((height) => Math.round(height / heights[0])),
    [1, 2, 4, 8],
  );
  await fill(page, { delays: "30s, 2m" });
  assert.deepEqual(await texts(page, "#waits circle title"), ["30 s", "120 s"]);
});

onPage("policies that never wait or never end are drawn too", async (page) => {
  await fill(page, { maxAttempts: "1" });
  assert.deepEqual(await texts(page, "#waits"), ["This policy never waits."]);
  await fill(page, { maxAttempts: "unlimited", initialDelay: "0s" });
  assert.equal(await page.locator("#waits circle").count(), 30);
});

onPage("the herd is shown under each jitter, and jitter lets more clients through", async (page) => {
  const lines = await texts(page, "#herd [aria-label=text] text");
  assert.deepEqual(
    lines.map((line) => line.split(":")[0]),
    ["none", "equal", "full", "decorrelated"],
  );
  const gaveUp = lines.map((line) => Number(/(\d+) gave up/.exec(line)[1]));
  assert.ok(gaveUp[0] > 50 && gaveUp[2] < 5, lines.join("; "));
  await page.fill("#clients", "10");
  assert.notDeepEqual(await texts(page, "#herd [aria-label=text] text"), lines);
});

onPage("an error shows beside its field until it is fixed", async (page) => {
  for (const [name, text, message] of [
    ["initialDelay", "30", /needs a unit/],
    ["delays", "1s, soon", /delays\[1\].*"soon"/],
    ["classes", '{"a": {"retries": 1}}', /classes\.a\.retries.*maxAttempts/],
    ["classes", "{", /must be a JSON object/],
  ]) {
    await fill(page, { [name]: text });
    assert.match(await page.textContent(`#${name} + .error`), message);
    assert.equal(await page.locator(".error:visible").count(), 1);
    assert.ok(await page.isDisabled("#copy"));
    await page.fill(`#${name}`, "");
    assert.equal(await page.locator(".error:visible").count(), 0);
  }
});

onPage("a pasted reply is explained", async (page) => {
  assert.match(await page.textContent("#verdict"), /“throttled”.*asks for 17\.62 s.*again after 1[789]/);
  await page.uncheck("#idempotent");
  for (const [reply, expected] of [
    ["HTTP/1.1 100 Continue\n\nHTTP/2 503\r\nRetry-After: 3600\r\n\r\n", /“refused”.*stops with “retry-after”/],
    ['{"error": {"type": "insufficient_quota"}}', /“quota”.*stops with “quota”/],
    ["HTTP/1.1 502 Bad Gateway", /“unknown”.*stops with “unsafe”/],
    ["HTTP/1.1 200 OK\n\nfine", /no failure/],
    ["something broke", /no status here/],
  ]) {
    await page.fill("#reply", reply);
    assert.match(await page.textContent("#verdict"), expected);
  }
});

onPage("markup in a field or a reply stays text", async (page) => {
  const markup = "<img src=x onerror=boom()>";
  await page.fill("#reply", `HTTP/1.1 429 ${markup}\n${markup}: ${markup}\n\n${markup}`);
  await page.fill("#classes", JSON.stringify({ [markup]: { maxAttempts: 2 } }));
  assert.ok((await page.textContent("#code")).includes(markup));
  await page.fill("#jitter", markup);
  assert.ok((await page.textContent("#jitter-error")).includes(markup));
  assert.equal(await page.locator("img").count(), 0);
});

onPage("the copied code gives the same policy in each language", async (page) => {
  const classes = { 'deadLock "??/\\ é': { maxAttempts: 3, initialDelay: "50ms" } };
  await fill(page, { multiplier: "1.5", jitter: "±20%", classes: JSON.stringify(classes) });
  const copy = async (language) => {
    await page.selectOption("#language", language);
    await page.click("#copy");
    await page.getByText("Copied.").waitFor();
    return page.evaluate(() => navigator.clipboard.readText());
  };
  const saved = (name, text) => {
    const path = fileURLToPath(new URL(`../target/${name}`, import.meta.url));
    writeFileSync(path, text);
    return path;
  };
  const { PYTHON, RITENTA_PREFIX } = process.env;
  const program = `#include <ritenta.h>\n#include <stdio.h>\nint main(void) {\n${await copy("C")}
    char text[999]; size_t length; ritenta_policy_to_json(&policy, text, sizeof text, &length); puts(text); }`;
  const [source, binary] = [saved("copied.c", program), saved("copied", "")];
  const library = [`-I${RITENTA_PREFIX}/include`, `${RITENTA_PREFIX}/lib/libritenta.a`, "-lpthread", "-ldl", "-lm"];
  execFileSync("cc", ["-std=c99", "-Wall", "-Werror", source, ...library, "-o", binary]);
  for (const json of [
    JSON.stringify(Policy.fromJSON(await copy("JSON"))),
    JSON.stringify((await import(saved("copied.mjs", await copy("TypeScript")))).policy),
    execFileSync(PYTHON, ["-X", "utf8", saved("copied.py", `${await copy("Python")}\nprint(policy.to_json())`)]),
    execFileSync(binary),
  ]) {
    assert.deepEqual(JSON.parse(json), { multiplier: 1.5, jitter: "±20%", classes });
  }
});

onPage(
  "the page fits a phone",
  async (page) => assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth)),
  { width: 390, height: 800 },
);
