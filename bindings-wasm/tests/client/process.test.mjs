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
  assert.deepEqual([...new Set(touched)], ["imported", "Module"]);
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
