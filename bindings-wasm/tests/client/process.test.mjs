// What can only be seen from outside a process.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";

async function inProcess(code) {
  const flags = ["--expose-gc", "--input-type=module", "--eval", code];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, flags, { cwd: import.meta.dirname });
  assert.equal(stderr, "");
  return JSON.parse(stdout);
}

test("a pending wait keeps the process alive, and a finished run does not", async () => {
  const result = await inProcess(`
    import { retry } from "ritenta";
    const options = { delays: [50], attemptTimeout: "1h" };
    retry(({ attempt }) => (attempt < 2 ? Promise.reject("down") : attempt), options).then(console.log);`);
  assert.equal(result, 2);
});

test("eight processes have eight schedules, and leave Math.random alone", async () => {
  const code = `
    import { retry } from "ritenta";
    Math.random = undefined;
    const waits = [], clock = { now: () => 0, sleep: async (delay) => waits.push(delay) };
    await retry(() => Promise.reject("down"), { clock, fallback: () => console.log(JSON.stringify(waits)) });`;
  const schedules = await Promise.all(Array.from({ length: 8 }, () => inProcess(code)));
  assert.equal(new Set(schedules.map(String)).size, 8);
});

test("importing ritenta compiles no wasm and loads no driver, and a success needs no randomness or controller", async () => {
  const touched = await inProcess(`
    const touched = [];
    const spy = (owner, name) => {
      const note = (trap) => (...given) => touched.push(name) && Reflect[trap](...given);
      owner[name] = new Proxy(owner[name], { apply: note("apply"), construct: note("construct") });
    };
    spy(WebAssembly, "Module"), spy(globalThis, "AbortController"), spy(process, "getBuiltinModule");
    spy(crypto, "getRandomValues"), spy(crypto, "randomUUID");
    const { retry } = await import("ritenta");
    touched.push("imported");
    await retry(async () => 1, { maxAttempts: 3 });
    console.log(JSON.stringify(touched));`);
  assert.deepEqual([...new Set(touched)], ["imported", "Module", "getBuiltinModule"]);
});

test("ever-changing inline options leave the heap and wasm memory flat", async () => {
  const [heap, wasm] = await inProcess(`
    let memory;
    WebAssembly.Instance = class extends WebAssembly.Instance {
      constructor(...given) { super(...given); memory = Object.values(this.exports).find((each) => each.buffer); }
    };
    const { retry } = await import("ritenta");
    const clock = { now: () => 0, sleep: async () => {} };
    const sizesAfter = async (from, to) => {
      for (let index = from; index < to; index++) {
        await retry(({ attempt }) => (index % 10 || attempt > 1 ? 1 : Promise.reject("down")), { delays: [index], clock });
      }
      gc();
      return [process.memoryUsage().heapUsed, memory.buffer.byteLength];
    };
    const [before, after] = [await sizesAfter(0, 5000), await sizesAfter(5000, 45_000)];
    console.log(JSON.stringify(after.map((size, index) => size - before[index])));`);
  assert.ok(heap < 2e6, `the heap grew by ${heap} bytes`);
  assert.equal(wasm, 0);
});

test("a failed response is still readable after its clones are collected", async () => {
  const text = await inProcess(`
    import { createFetch } from "ritenta";
    const fetch = async () => new Response("busy", { status: 503 });
    const response = await createFetch({ fetch, maxAttempts: 1, on: () => true })("http://127.0.0.1/");
    for (let round = 0; round < 3; round++) gc(), await new Promise((resolve) => setTimeout(resolve, 5));
    console.log(JSON.stringify(await response.text()));`);
  assert.equal(text, "busy");
});

test("the caller's timeout still ends a stalled body after a collection", async () => {
  const name = await inProcess(`
    import { createServer } from "node:http";
    import { createFetch } from "ritenta";
    const server = createServer((_, response) => response.write("a")).listen(0, "127.0.0.1");
    await new Promise((resolve) => server.on("listening", resolve));
    const send = () => createFetch({ deadline: "1h" })(\`http://127.0.0.1:\${server.address().port}\`, { signal: AbortSignal.timeout(1500) });
    setInterval(gc, 20);
    await send().then((response) => response.text()).catch((error) => console.log(JSON.stringify(error.name)));
    process.exit();`);
  assert.equal(name, "TimeoutError");
});

test("runs with a timeout on one long-lived signal leave the heap flat", async () => {
  const growth = await inProcess(`
    import { retry } from "ritenta";
    const options = { signal: new AbortController().signal, attemptTimeout: "1m" };
    const heapAfter = async (runs) => {
      for (let run = 0; run < runs; run++) await retry(({ signal }) => signal.aborted, options);
      for (let round = 0; round < 4; round++) await new Promise((resolve) => setTimeout(resolve, 5, gc()));
      return process.memoryUsage().heapUsed;
    };
    await heapAfter(30_000);
    const before = await heapAfter(30_000);
    console.log((await heapAfter(30_000)) - before);`);
  assert.ok(growth < 30_000 * 20, `${growth} bytes`);
});

test("a stream of 300 MB passes in flat memory", async () => {
  const most = await inProcess(`
    import { createFetch } from "ritenta";
    const event = new TextEncoder().encode(\`data: {"text":"\${"x".repeat(60_000)}"}\\n\\n\`);
    let [left, most] = [5000, 0];
    const body = new ReadableStream({ pull: (out) => (left-- > 0 ? out.enqueue(event.slice()) : out.close()) });
    const fetch = async () => new Response(body, { headers: { "content-type": "text/event-stream" } });
    for await (const _ of (await createFetch({ fetch, waitFor: "content", idleTimeout: "1m" })("http://127.0.0.1/")).body) {
      if (left % 500 === 0) most = Math.max(most, (gc(), gc(), process.memoryUsage().heapUsed + process.memoryUsage().external));
    }
    console.log(most);`);
  assert.ok(most > 0 && most < 60e6, `${most} bytes`);
});

test("the first doubtful call of a process does not stop an unrelated run that is in flight", async () => {
  const result = await inProcess(`
    import { retry } from "ritenta";
    const blip = ({ attempt }) => new Promise((resolve, reject) => setTimeout(attempt < 2 ? reject : resolve, 20, attempt));
    const unrelated = retry(blip, { initialDelay: 0 });
    await retry(() => Promise.reject(new Error("lost")), { idempotent: false }).catch(() => {});
    console.log(await unrelated);`);
  assert.equal(result, 2);
});

test("a reconnect loop keeps nothing of its failed attempts", async () => {
  const bytesEach = await inProcess(`
    import { retry } from "ritenta";
    const [heaps, clock] = [[], { now: () => 0, sleep: async () => {} }];
    const connect = ({ attempt, signal }) => {
      if (attempt % 10_000 === 0) heaps.push(gc() ?? process.memoryUsage().heapUsed);
      if (heaps.length < 3) throw new Error(\`dropped \${signal.aborted}\`);
    };
    await retry(connect, { maxAttempts: "unlimited", clock });
    console.log((heaps[2] - heaps[1]) / 10_000);`);
  assert.ok(bytesEach < 50, `${bytesEach} bytes for each attempt`);
});
