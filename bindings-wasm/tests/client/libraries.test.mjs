// Errors as real libraries throw them.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { after, test } from "node:test";
import { GoogleGenAI } from "@google/genai";
import axios from "axios";
import OpenAI from "openai";
import pg from "pg";
import { classifyError, createFetch, reportOf, retry, transient } from "ritenta";
import { errorWith, gate, rejection } from "../operations.mjs";
import { Sqlite, startDatabase } from "../receiver/stores.mjs";
import { startFaults, startService } from "../services.mjs";

const [faults, postgres] = await Promise.all([startFaults(), startService("postgres")]);
after(() => Promise.all([faults.stop(), postgres.stop()]));

const quick = { initialDelay: 1, on: transient };
const chat = { model: "demo", messages: [] };
const openai = (baseURL, more) => new OpenAI({ apiKey: "none", baseURL, maxRetries: 0, ...more }).chat.completions;

const CLIENTS = {
  "@google/genai": (baseUrl) =>
    new GoogleGenAI({ apiKey: "none", httpOptions: { baseUrl } }).models.generateContent({
      model: "demo",
      contents: "Hi",
    }),
  openai: (url) => openai(url).create(chat),
  axios: (url) => axios.post(url, {}, { proxy: false }),
};

for (const [name, call] of Object.entries(CLIENTS)) {
  test(`${name}: a rate limit is waited out, and nothing is sent early`, async () => {
    const vendor = name === "openai" ? "openai" : "gemini";
    const limit = { [vendor]: name === "openai" ? "rate-limit" : "minute", waitMs: 200 };
    const script = await faults.replies(limit, { gemini: "overloaded" }, { fault: "reset" }, { [vendor]: "ok" });
    await retry(() => call(script.url), quick);
    assert.deepEqual(
      (await script.requests()).map(({ early }) => early),
      [false, false, false, false],
    );
  });

  test(`${name}: each failure has its kind`, async () => {
    const kindOf = async (url) => classifyError(await rejection(call(url)))?.kind;
    assert.equal(await kindOf(faults.dead), "refused");
    for (const [reply, kind] of [
      [{ gemini: "daily" }, "quota"],
      [{ openai: "no-credit" }, "quota"],
      [{ gemini: "bad-key" }, "permanent"],
      [{ status: 502, body: "<html>" }, "unknown"],
      [{ fault: "close" }, "unknown"],
      [{ fault: "garbage" }, "unknown"],
    ]) {
      assert.equal(await kindOf((await faults.replies(reply)).url), kind, JSON.stringify(reply));
    }
  });
}

test("createFetch serves as the fetch of the OpenAI SDK", async () => {
  const script = await faults.replies({ openai: "rate-limit", waitMs: 50 }, { openai: "ok" }, { openai: "no-credit" });
  const completions = openai(script.url, { fetch: createFetch({ initialDelay: 1, idempotent: true }) });
  assert.ok((await completions.create(chat)).choices[0].message.content);
  await assert.rejects(completions.create(chat), { code: "insufficient_quota" });
  assert.equal((await script.requests()).length, 3);
});

test("an SDK's own timeout is retried, and its abort is not", async () => {
  const { url } = await faults.replies({ fault: "hang" });
  const reasonOf = async (call) => reportOf(await rejection(retry(call, { initialDelay: 1, maxAttempts: 2 }))).reason;
  assert.equal(await reasonOf(() => openai(url, { timeout: 20 }).create(chat)), "attempts");
  const gemini = (config) => () =>
    new GoogleGenAI({ apiKey: "none", httpOptions: { baseUrl: url } }).models.generateContent({
      model: "demo",
      contents: "Hi",
      config,
    });
  const caller = new AbortController();
  setTimeout(() => caller.abort(), 20);
  const cancelled = retry(({ signal }) => gemini({ abortSignal: signal })(), { signal: caller.signal });
  assert.equal(await rejection(cancelled), caller.signal.reason);
  assert.equal(await reasonOf(gemini({ httpOptions: { timeout: 200 } })), "attempts");
  assert.equal(await reasonOf(() => axios.get(url, { timeout: 20, proxy: false })), "attempts");
  assert.equal(await reasonOf(() => fetch(url, { signal: AbortSignal.timeout(20) })), "attempts");
  assert.equal(await reasonOf(() => openai(url).create(chat, { signal: AbortSignal.abort() })), "cancelled");
  assert.equal(await reasonOf(() => axios.get(url, { signal: AbortSignal.abort(), proxy: false })), "cancelled");
});

test("a POST that axios saw accepted and redirected to a dead port is not resent", async () => {
  const script = await faults.replies({ status: 303, headers: { location: faults.dead } });
  const error = await rejection(retry(() => CLIENTS.axios(script.url), { ...quick, idempotent: false }));
  assert.deepEqual([reportOf(error).reason, (await script.requests()).length], ["unsafe", 1]);
});

test("a body that is cut off, a thrown Response, and a refusal on every address are understood", async () => {
  const cut = await fetch((await faults.replies({ fault: "cut", size: 1000 })).url);
  assert.equal(classifyError(await rejection(cut.text())).kind, "unknown");
  const response = new Response(null, { status: 429, headers: { "retry-after": "3" } });
  assert.deepEqual(classifyError(response), { kind: "throttled", retryAfter: 3000 });
  const addresses = ["127.0.0.1", "::ffff:127.0.0.1"].map((address, index) => ({ address, family: index ? 6 : 4 }));
  const lookup = (_name, _options, done) => done(null, addresses);
  const [error] = await once(connect({ host: "localhost", port: new URL(faults.dead).port, lookup }), "error");
  assert.deepEqual([error.name, classifyError(error).kind], ["AggregateError", "refused"]);
});

test("the shapes of other runtimes and drivers are understood", () => {
  const caused = (message) => new TypeError("fetch failed", { cause: new Error(message) });
  for (const [error, kind] of [
    [new TypeError("Failed to fetch"), "unknown"],
    [new TypeError("Load failed (host)"), "unknown"],
    [new Error("Network connection lost."), "unknown"],
    [caused("client error (Connect): tcp connect error"), "refused"],
    [caused("client error (Connect): invalid peer certificate"), "permanent"],
    [errorWith({ code: "ENOTFOUND", syscall: "getaddrinfo" }), "refused"],
    [errorWith({ code: "ETIMEDOUT", syscall: "read" }), "unknown"],
    [errorWith({ code: "ER_LOCK_DEADLOCK", errno: 1213, sqlState: "40001" }), "refused"],
    [errorWith({ code: "SQLITE_BUSY_SNAPSHOT" }), "refused"],
    [errorWith({ code: "ERR_SQLITE_ERROR", errcode: 2067 }), "permanent"],
    [errorWith({ code: "P2034" }), "refused"],
    [errorWith({ errorCode: "P1001" }), "unknown"],
    [errorWith({ code: 14, details: "", metadata: {} }), "unknown"],
    [errorWith({ error: { type: "error", error: { type: "overloaded_error" } } }), "refused"],
    [errorWith({ code: 14, status: 1 }), undefined],
    [errorWith({ code: "ENOENT" }), undefined],
    [errorWith({ name: "RetryError", lastError: errorWith({ statusCode: 401 }) }), "permanent"],
    [new Error("bad portfolio"), undefined],
  ]) {
    assert.equal(
      classifyError(new Error("wrapped", { cause: error }))?.kind,
      kind,
      JSON.stringify([error.message, error]),
    );
  }
});

test("the least certain member of a group decides", () => {
  const [refused, reset] = ["ECONNREFUSED", "ECONNRESET"].map((code) => errorWith({ code }));
  const kindOf = (...members) => {
    const group = Object.assign(new AggregateError([refused, new AggregateError(members)]), { code: refused.code });
    return classifyError(new Error("wrapped", { cause: group }))?.kind;
  };
  assert.equal(kindOf(refused, new TypeError("fetch failed", { cause: refused })), "refused");
  assert.equal(kindOf(...Array(40).fill(refused), reset), "unknown");
  assert.equal(kindOf(errorWith({ status: 404 })), "permanent");
  assert.equal(kindOf(new Error("strange")), undefined);
  const loop = new AggregateError([]);
  loop.errors.push(loop);
  assert.equal(classifyError(loop), undefined);
});

test("a group's own cause or last error does not speak for its other members", () => {
  const [refused, reset] = ["ECONNREFUSED", "ECONNRESET"].map((code) => errorWith({ code }));
  for (const [first, kind] of [
    [refused, "refused"],
    [reset, "unknown"],
    [new Error("strange"), "unknown"],
  ]) {
    const groups = [
      new AggregateError([first, refused], "all failed", { cause: refused }),
      errorWith({ name: "AI_RetryError", errors: [first, refused], lastError: refused }),
      errorWith({ name: "SuppressedError", suppressed: first, error: refused }),
    ];
    for (const group of groups) assert.equal(classifyError(group).kind, kind, group.name);
  }
});

test("an error's own retryAfter is a server's wait, and hides no lost reply", () => {
  assert.deepEqual(classifyError(errorWith({ retryAfter: 70 })), { kind: "throttled", retryAfter: 70 });
  const cause = errorWith({ code: "ECONNRESET" });
  assert.deepEqual(classifyError(errorWith({ retryAfter: 70, cause })), { kind: "unknown", retryAfter: 70 });
});

test("a locked SQLite database is refused, and a broken constraint is permanent", async (t) => {
  const db = await startDatabase("SQLite");
  const [one, other] = [new Sqlite(db.location), new Sqlite(db.location, { timeout: 0 })];
  t.after(() => Promise.all([one.close(), other.close(), db.stop()]));
  const kindOf = async (call) => classifyError(await rejection(Promise.resolve().then(call))).kind;
  one.exec("CREATE TABLE t (n int UNIQUE); BEGIN IMMEDIATE");
  assert.equal(await kindOf(() => other.exec("INSERT INTO t VALUES (1)")), "refused");
  assert.equal(await kindOf(() => one.exec("INSERT INTO t VALUES (1), (1)")), "permanent");
});

async function inTransaction(work) {
  const client = new pg.Client(postgres.url).on("error", () => {});
  await client.connect();
  try {
    await client.query("BEGIN");
    await work(client);
    await client.query("COMMIT");
  } finally {
    await client.end();
  }
}

test("a true PostgreSQL deadlock is retried around the whole transaction, and a broken constraint is not", async () => {
  await inTransaction((client) =>
    client.query("CREATE TABLE pair (id int PRIMARY KEY, n int); INSERT INTO pair VALUES (0, 0), (1, 0)"),
  );
  const [locked, codes] = [[gate(), gate()], []];
  const transfer = (first) => async (client) => {
    await client.query("UPDATE pair SET n = n + 1 WHERE id = $1", [first]);
    locked[first].open();
    await locked[1 - first].opened;
    await client.query("UPDATE pair SET n = n + 1 WHERE id = $1", [1 - first]);
  };
  const options = { ...quick, initialDelay: 100, idempotent: false, onRetry: ({ error }) => codes.push(error.code) };
  await Promise.all([0, 1].map((first) => retry(() => inTransaction(transfer(first)), options)));
  assert.deepEqual(new Set(codes), new Set(["40P01"]));
  await inTransaction(async (client) =>
    assert.deepEqual((await client.query("SELECT n FROM pair")).rows, [{ n: 2 }, { n: 2 }]),
  );
  const duplicate = () => inTransaction((client) => client.query("INSERT INTO pair VALUES (0, 0)"));
  assert.equal(reportOf(await rejection(retry(duplicate))).reason, "permanent");
});

test("a transaction outlives a restart of PostgreSQL", async () => {
  const kinds = [];
  const work = async (client) => {
    if (kinds.length === 0) await postgres.tell("stop");
    await client.query("CREATE TABLE survivor ()");
  };
  await retry(() => inTransaction(work), {
    ...quick,
    onRetry: ({ kind }) => kinds.push(kind) === 2 && postgres.tell("start"),
  });
  assert.deepEqual(kinds, ["unknown", "refused"]);
});
