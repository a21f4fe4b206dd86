import assert from "node:assert/strict";
import { exec, execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { Policy } from "ritenta";
import { startFaults } from "../../bindings-wasm/tests/services.mjs";
import { gemini } from "../../tests/services/faults/vendors.mjs";
import { launch, open } from "../browser.mjs";

const browser = await launch();
after(() => browser.close());

function onPage(name, check, viewport) {
  test(name, async () => {
    const page = await open(browser, viewport);
    const errors = [];
    page.on("pageerror", (error) => errors.push(error));
    page.on("request", (request) => request.url().startsWith("file:") || errors.push(request.url()));
    await check(page);
    assert.deepEqual(errors, []);
    await page.context().close();
  });
}

async function fill(page, fields) {
  await page.getByRole("button", { name: "Clear" }).click();
  for (const [name, text] of Object.entries(fields)) await page.fill(`#${name}`, text);
}

const texts = (page, selector) => page.locator(selector).allTextContents();
const verdictOf = (page) => page.textContent("#verdict:not(:empty)");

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
  await fill(page, { maxAttempts: "unlimited", initialDelay: "1s" });
  const bars = await page.$$eval("#herd svg", (charts) => charts.map((chart) => chart.querySelectorAll("rect").length));
  assert.ok(Math.min(...bars) > 3, "no chart shrinks to a bar");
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
  assert.match(await verdictOf(page), /“throttled”.*asks for 17\.62 s.*again after 1[789]/);
  await page.uncheck("#idempotent");
  for (const [reply, expected] of [
    ["HTTP/1.1 100 Continue\n\nHTTP/2 503\r\nRetry-After: 3600\r\n\r\n", /“refused”.*stops with “retry-after”/],
    ['{"error": {"type": "insufficient_quota"}}', /“quota”.*stops with “quota”/],
    ["HTTP/1.1 502 Bad Gateway", /“unknown”.*stops with “unsafe”/],
    ["HTTP/1.1 200 OK\n\nfine", /no failure/],
    ["something broke", /no status here/],
  ]) {
    await page.fill("#reply", reply);
    assert.match(await verdictOf(page), expected);
  }
});

const DAILY = JSON.stringify(gemini.daily().json, null, 2);

onPage("a reply is found in what a terminal shows, or the page says what it could not read", async (page) => {
  const verbose = `* Trying 127.0.0.1:443...\n> POST /v1 HTTP/2\n> host: api\n>\n} [5 bytes data]\n< HTTP/2 429\n< vary: Origin\n<\n`;
  for (const [pasted, expected] of [
    [`HTTP/2 429\nvary: Origin\n\n${DAILY}\n[ann@box ~]$ `, /left out.*stops with “quota”/],
    [`[ann@box ~]$ curl -i api -d '{"a": 1}'\nHTTP/2 429\n\n${DAILY}ann@box:~$`, /stops with “quota”/],
    [`$ curl api\n${DAILY}\n$`, /stops with “quota”/],
    [`${verbose}{ [900 bytes data]\n${DAILY}* Connection #0 to host api left intact`, /stops with “quota”/],
    [`HTTP/2 429\n\n${DAILY.slice(0, 300)}`, /could not be read as JSON.*no verdict\.$/],
    [`${verbose}${DAILY.replace("PerDay", "Per* Connection #0 to host api left intact\nDay")}`, /stops with “quota”/],
    [`${DAILY}${verbose.slice(verbose.indexOf("< HTTP"))}`, /stops with “quota”/],
    [`HTTP/2 429\n\n${DAILY}`.replaceAll(" ", "\u00a0"), /stops with “quota”/],
    ['HTTP/2 200\n\n{"error": {"code": 503, "status": "UNAVAILABLE"}}', /tries again.*only if.*waitFor/],
    ['{"error": {"message": "No."}}', /no error that Ritenta knows/],
    ["HTTP/1.1 204 No Content\nx-note: ☃", /no failure/],
  ]) {
    await page.fill("#reply", pasted);
    assert.match(await verdictOf(page), expected, pasted);
  }
});

onPage("a meter, indentation, double spacing or an earlier command does not change the verdict", async (page) => {
  const plain = "> GET / HTTP/2\n>\n< HTTP/2 503\n< retry-after: 3600\n<\n";
  const meter = "  0     0    0     0    0     0      0      0 --:--:-- --:--:-- --:--:--     0";
  for (const [pasted, note] of [
    [plain.replace("< HTTP", `${meter}< HTTP`), ""],
    [plain.replace("< HTTP", `${meter}\r${meter}< HTTP`), ""],
    [plain.replace(/^/gm, "    "), ""],
    [plain.replaceAll("\n", "\n\n"), ""],
    ["HTTP/2 503\n\nvary: Origin\n\nretry-after: 3600\n\n", ""],
    [`$ curl -v a\n< HTTP/2 302\n< location: /b\n<\n$ curl -v c\n${plain}`, "There is more than one.*read\\. "],
  ]) {
    await page.fill("#reply", pasted);
    assert.match(await verdictOf(page), new RegExp(`^${note}The failure is “refused”.*60 min`), pasted);
  }
  await page.fill("#reply", "HTTP/2 503\nvary: Origin\n\nretry-after: 3600");
  assert.match(await verdictOf(page), /not read as headers/);
});

onPage("what the newest curl and the system's print for a slow server is read", async (page) => {
  const faults = await startFaults();
  const { url } = await faults.replies({ gemini: "daily", delayMs: 1200, trickleMs: 120 });
  const commands = [process.env.NEWEST_CURL ?? "curl", "curl"].flatMap((curl) => [`${curl} -v`, `${curl} -i`]);
  const printed = Promise.all(commands.map((command) => promisify(exec)(`${command} --noproxy '*' ${url} 2>&1`)));
  for (const { stdout } of await printed.finally(faults.stop)) {
    await page.fill("#reply", stdout);
    assert.match(await verdictOf(page), /stops with “quota”/, stdout);
  }
});

onPage("Gemini's daily quota resets at midnight in California, whatever wait its body names", async (page) => {
  await page.clock.setFixedTime("2026-12-25T20:00:00Z");
  for (const pasted of [DAILY, `HTTP/2 429\n\n${DAILY}`]) {
    await page.fill("#reply", pasted);
    assert.match(await verdictOf(page), /resets 12 h after the reply/);
  }
});

onPage("bad JSON withdraws the answers, and a preset takes it away", async (page) => {
  await page.fill("#json", "{");
  assert.match(await page.textContent("#waits"), /^There is no answer/);
  await page.getByRole("button", { name: "Batch" }).click();
  assert.deepEqual([await page.inputValue("#json"), await texts(page, ".error:visible")], ["", []]);
  assert.equal((await texts(page, "#bounds dd"))[0], "8");
});

onPage("a list of waits that is capped, or lacks its comma, gets a notice", async (page) => {
  await page.fill("#initialDelay", "");
  await page.fill("#delays", "30s, 2m");
  assert.match(await page.textContent("#surprises"), /maxDelay cuts the longer waits to 20 s/);
  for (const leftover of [{ deadline: "55s" }, { maxAttempts: "2" }]) {
    await fill(page, { ...leftover, delays: "30s, 2m" });
    assert.match(await page.textContent("#surprises"), new RegExp(`^${Object.keys(leftover)} of .* before the last`));
    assert.ok((await page.locator("#surprises").boundingBox()).y > 0, "it is on the screen");
  }
  await fill(page, { delays: "30s 2m" });
  assert.match(await page.textContent("#surprises"), /one wait of 150 s/);
  await page.fill("#delays", "30s, 2m");
  assert.equal(await page.textContent("#surprises"), "");
});

onPage(
  "on a small phone the answers start on the first screen, and bars, labels and buttons are of use",
  async (page) => {
    assert.ok((await page.locator("#bounds").boundingBox()).y < 640);
    const boxes = (selector) =>
      page.$$eval(selector, (all) => all.map((each) => each.getBoundingClientRect().toJSON()));
    for (const { height } of await boxes("#presets button, #copy")) assert.ok(height >= 44, `${height}`);
    for (const { width } of await boxes("svg rect")) assert.ok(width >= 3, `${width}`);
    const [chart] = await boxes("#herd svg");
    for (const { left, right } of await boxes("svg text"))
      assert.ok(left >= chart.left - 1 && right <= chart.right + 1);
  },
  { width: 360, height: 640 },
);

onPage("the whole exchange is judged: a redirect before the reply, and the events of a stream", async (page) => {
  await page.uncheck("#idempotent");
  const stream = "HTTP/2 200\ncontent-type: text/event-stream\n\n";
  const overload = 'data: {"type": "error", "error": {"type": "overloaded_error"}}';
  for (const [pasted, expected] of [
    ["HTTP/2 503\nretry-after: 1", /tries again/],
    ["HTTP/2 303\nlocation: /done\n\nHTTP/2 503\nretry-after: 1", /redirect.*stops with “unsafe”/],
    [`${stream}data: {"type": "message_start"}\n\n${overload}`, /“refused”.*tries again/],
    [`${stream}data: {"text": "Hi"}\n\n${overload}`, /stops with “interrupted”/],
  ]) {
    await page.fill("#reply", pasted);
    assert.match(await verdictOf(page), expected, pasted);
  }
});

onPage("no answer is left standing while the policy is invalid", async (page) => {
  await page.fill("#deadline", "soon");
  await page.fill("#reply", "HTTP/1.1 404");
  for (const id of ["verdict", "waits", "herd"])
    assert.match(await page.textContent(`#${id}`), /^There is no answer.*deadline/);
  await page.fill("#deadline", "");
  assert.match(await verdictOf(page), /“permanent”/);
});

onPage("the address holds the policy, even an empty one, and JSON can be pasted in", async (page) => {
  for (const policy of [{ delays: ["1s", "5s"], classes: { "a&b #": { maxAttempts: 2 } }, whenRefused: "wait" }, {}]) {
    await page.fill("#json", JSON.stringify(policy));
    const other = await page.context().newPage();
    await other.goto(page.url());
    assert.deepEqual(JSON.parse(await other.textContent("#code")), policy);
  }
  await page.fill("#json", '{"retries": 3}');
  assert.match(await page.textContent("#json-error"), /maxAttempts/);
});

onPage("after Back, the answers match the controls", async (page) => {
  await fill(page, { maxAttempts: "2" });
  await page.fill("#reply", "HTTP/1.1 404");
  await page.selectOption("#language", "Python");
  await page.goto("about:blank");
  await page.goBack();
  const is404 = (await page.inputValue("#reply")).includes("404");
  assert.match(await verdictOf(page), is404 ? /“permanent”/ : /“throttled”/);
  assert.match(
    await page.textContent("#code"),
    (await page.inputValue("#language")) === "Python" ? /max_attempts=2/ : /"maxAttempts": 2/,
  );
});

onPage("every preset and every choice is valid, and hints show the defaults in force", async (page) => {
  for (const button of await page.locator("#presets button, .field button").all()) {
    await button.click();
    assert.deepEqual(await texts(page, ".error:visible"), [], await button.textContent());
  }
  const hints = () =>
    Promise.all(
      ["maxAttempts", "initialDelay", "maxDelay", "jitter"].map((id) => page.getAttribute(`#${id}`, "placeholder")),
    );
  await fill(page, { delays: "30s, 2m" });
  assert.deepEqual(await hints(), ["3", "none", "none", "none"]);
  await fill(page, { initialDelay: "10s" });
  assert.deepEqual((await hints()).toSpliced(1, 1), ["5", "160s", "equal"]);
  assert.ok(await page.getByText("The longest silence in a stream").isVisible());
});

onPage("ticks are round, and every class is drawn", async (page) => {
  await fill(page, { delays: "1m, 5m, 15m", classes: '{"deadlock": {"delays": ["50ms", "70ms"]}}' });
  const ticks = await page
    .locator("#waits svg")
    .first()
    .locator("[aria-label='y-axis tick label'] text")
    .allTextContents();
  assert.ok(ticks.length > 2 && ticks.every((tick) => /^\d+ min$/.test(tick)), `${ticks}`);
  assert.deepEqual((await texts(page, "#waits circle title")).slice(3, 5), ["50 ms", "70 ms"]);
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
  const classes = { 'deadLock "#??/\\ é': { maxAttempts: 3, initialDelay: "50ms" } };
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
  const cpp = `#include <iostream>\n#include <ritenta.hpp>\nint main() {\n${await copy("C++")}\nstd::cout << policy.to_json(); }`;
  execFileSync("c++", ["-std=c++17", "-Wall", "-Werror", saved("copied.cpp", cpp), ...library, "-o", `${binary}-cpp`]);
  saved(
    "copied.rs",
    `fn main() -> Result<(), Box<dyn std::error::Error>> {\n${await copy("Rust")}\nprint!("{}", policy.to_json()); Ok(()) }`,
  );
  const crate = `[package]\nname = "copied"\nedition = "2024"\n[[bin]]\nname = "copied-rust"\npath = "copied.rs"
    [dependencies]\nritenta = { path = "../../core" }\n[workspace]`;
  for (const json of [
    execFileSync(`${binary}-cpp`),
    execFileSync("cargo", ["run", "--quiet", "--manifest-path", saved("Cargo.toml", crate)]),
    JSON.stringify(Policy.fromJSON(await copy("JSON"))),
    JSON.stringify((await import(saved("copied.mjs", await copy("TypeScript")))).policy),
    execFileSync(PYTHON, ["-X", "utf8", saved("copied.py", `${await copy("Python")}\nprint(policy.to_json())`)]),
    execFileSync(binary),
  ]) {
    assert.deepEqual(JSON.parse(json), { multiplier: 1.5, jitter: "±20%", classes });
  }
});

onPage("the page fits a phone, and its charts are drawn again at their full size", async (page) => {
  await page.setViewportSize({ width: 390, height: 800 });
  await page.waitForFunction(() =>
    [...document.querySelectorAll("svg")].every((svg) => svg.viewBox.baseVal.width === svg.clientWidth),
  );
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
});
