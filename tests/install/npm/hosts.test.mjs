// The routes of project/routes.mjs on hosts that stop between requests, with clients that leave at each point.
import assert from "node:assert/strict";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { inParallel, listen, startProgram, startService } from "../../../bindings-wasm/tests/services.mjs";
import { project } from "./consumer.mjs";
import { installed, startWorkerd, WITH_NODE } from "./workerd.mjs";

const [redis, postgres] = await Promise.all([startService("redis"), startService("postgres")]);
const upstash = await startService("upstash", redis.url);
after(() => Promise.all([redis, postgres, upstash].map(({ stop }) => stop())));

const STAYS = 60_000;
/** The moments at which clients leave, spread evenly over a request's life. */
const leaving = (count, life) =>
  Array.from({ length: count }, (_, index) => 1 + (((index * 37) % count) * life) / count);

/** A model that streams three words in 300 ms, and a provider that takes 150 ms to charge. */
async function startProvider(t, name) {
  const charges = [];
  const server = createServer(async (request, response) => {
    if (request.url.startsWith("/charges/")) {
      charges.push(request.url.split("/").at(-1));
      return void response.end(await sleep(150, "charged"));
    }
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const text of ["a", "b", "c"]) {
      const candidate = {
        content: { role: "model", parts: [{ text }] },
        ...(text === "c" && { finishReason: "STOP" }),
      };
      response.write(`data: ${JSON.stringify({ candidates: [await sleep(100, candidate)] })}\n\n`);
    }
    response.end();
  });
  const provider = `http://127.0.0.1:${await listen(t, server)}`;
  return {
    charges,
    define: { SERVICES: JSON.stringify({ provider, name, upstash: upstash.url, postgres: postgres.url }) },
  };
}

const clientOf = (address) => async (path, stay, key) => {
  const headers = { stay: `${Math.round(stay)}`, ...(key && { "idempotency-key": key }) };
  const response = await fetch(address + path, { method: key ? "POST" : "GET", headers });
  return { status: response.status, headers: response.headers, text: await response.text() };
};

async function checkReplays(send, charges) {
  assert.ok(charges.length >= 10, `only ${charges.length} clients stayed until their charge began`);
  for (const key of [...charges]) {
    const { status, text, headers } = await send("/pay", STAYS, key);
    assert.deepEqual([status, text, headers.get("idempotent-replayed")], [200, "charged", "true"], key);
  }
  assert.equal(new Set(charges).size, charges.length);
}

test("on workerd", async (t) => {
  const { charges, define } = await startProvider(t, "workerd");
  const workers = { client: { file: "leaving-client.mjs" }, routes: { file: "routes.mjs", define, ...WITH_NODE } };
  const send = clientOf(await startWorkerd(t, workers, ["nodejs_compat"]));

  await t.test("a user over the limit gets 429 and the time to come back", async () => {
    const replies = await inParallel(4, 1, () => send("/chat?pacer=fleet&user=ann", STAYS));
    assert.deepEqual(
      replies.map(({ status }) => status),
      [200, 200, 200, 429],
    );
    assert.ok(Math.abs(replies[3].headers.get("retry-after") - 86_400) < 60);
  });

  for (const pacer of ["local", "fleet"]) {
    await t.test(`after 100 clients have left, every place of a ${pacer} pacer comes back`, async () => {
      const stays = leaving(100, 500);
      await inParallel(100, 6, (index) => send(`/chat?pacer=${pacer}&user=${pacer}${index}`, stays[index]));
      await sleep(2000);
      const replies = await inParallel(4, 4, (index) => send(`/chat?pacer=${pacer}&user=${pacer}-late${index}`, STAYS));
      assert.deepEqual(
        replies.map(({ text }) => text),
        ["abc", "abc", "abc", "abc"],
      );
      const { inFlight, waiting } = JSON.parse((await send(`/state?pacer=${pacer}`, STAYS)).text);
      assert.deepEqual([inFlight, waiting], [0, 0]);
    });
  }

  await t.test("after 100 clients have left, each completed charge is replayed", async () => {
    await send("/pay", STAYS, "first");
    const stays = leaving(100, 400);
    await inParallel(100, 3, (index) => send("/pay", stays[index], `key-${index}`));
    await checkReplays(send, charges);
  });
});

test("on a host that freezes after each response", async (t) => {
  const { charges, define } = await startProvider(t, "frozen");
  const outfile = join(project, "routes.bundle.mjs");
  const bundling = { bundle: true, format: "esm", packages: "external", define, outfile };
  await installed("esbuild").build({ ...bundling, entryPoints: [join(project, "routes.mjs")] });
  const [first, second] = await inParallel(2, 2, async () => {
    const { child, line } = startProgram(join(project, "frozen-host.mjs"), [outfile]);
    t.after(() => child.kill("SIGKILL"));
    const send = clientOf(`http://127.0.0.1:${await line()}`);
    return async (...request) => {
      const thawing = setInterval(() => child.kill("SIGCONT"), 5);
      return send(...request).finally(() => clearInterval(thawing));
    };
  });

  await t.test("another instance finds every place free, wherever the client left", async () => {
    for (const [index, stay] of [STAYS, ...leaving(12, 450)].entries()) {
      await first(`/chat?pacer=fleet&user=${index}`, stay);
      assert.equal(JSON.parse((await second("/state?pacer=fleet", STAYS)).text).inFlight, 0, `after ${stay} ms`);
    }
  });

  await t.test("another instance replays each completed charge", async () => {
    for (const [index, stay] of [STAYS, ...leaving(20, 200)].entries()) await first("/pay", stay, `key-${index}`);
    await checkReplays(second, charges);
  });
});
