// The errors of SDKs, HTTP clients, gRPC, ws and Nodemailer.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { DynamoDB } from "@aws-sdk/client-dynamodb";
import grpc from "@grpc/grpc-js";
import timeout from "connect-timeout";
import express from "express";
import got from "got";
import ky from "ky";
import nodemailer from "nodemailer";
import { createFetch, reportOf, retry } from "ritenta";
import { SMTPServer } from "smtp-server";
import Stripe from "stripe";
import { Agent, interceptors, request } from "undici";
import { WebSocket, WebSocketServer } from "ws";
import { fails, listen, startFaults } from "./verdicts.mjs";

const faults = await startFaults();
after(() => faults.stop());
const urlOf = async (reply) => (await faults.replies(reply)).url;

const credentials = { accessKeyId: "none", secretAccessKey: "none" };
const aws = (endpoint, maxAttempts = 1) =>
  new DynamoDB({ endpoint, region: "us-east-1", credentials, maxAttempts, defaultsMode: "standard" }).listTables({});

/** Stripe's SDK takes no base path, so the script's goes before that of the call. */
function stripe(url) {
  const { port, pathname } = new URL(url);
  const settings = { host: "127.0.0.1", port, protocol: "http", maxNetworkRetries: 0, telemetry: false };
  return new Stripe("sk_test_none", settings).rawRequest("POST", `${pathname.replace(/\/$/, "")}/v1/customers`, {});
}

const HTTP = {
  got: (url) => got.post(url, { retry: { limit: 0 } }),
  ky: (url) => ky.post(url, { retry: 0, timeout: false }),
  undici: (url) => request(url, { method: "POST", dispatcher: new Agent().compose(interceptors.responseError()) }),
};

for (const [name, call] of Object.entries({ aws, stripe, ...HTTP })) {
  test(`${name}: a dead port is refused, and a lost reply is unknown`, async () => {
    await fails(() => call(faults.dead), "refused");
    for (const fault of ["reset", "close"]) await fails(async () => call(await urlOf({ fault })), "unknown");
  });
}

for (const [name, call] of Object.entries(HTTP)) {
  test(`${name}: the body of a failure is found`, async () => {
    await fails(async () => call(await urlOf({ gemini: "daily" })), "quota");
    await fails(async () => call(await urlOf({ gemini: "minute", waitMs: 7000 })), "throttled", 7000);
  });
}

test("got: a failed response that it returns is retried only as its method allows", async () => {
  const script = await faults.replies({ status: 429 }, { status: 500 });
  const response = await retry(() => got.post(script.url, { throwHttpErrors: false }), { initialDelay: 1 });
  assert.deepEqual([reportOf(response).reason, (await script.requests()).length], ["unsafe", 2]);
});

test("ky: the body is still there for its owner", async () => {
  const { response } = await fails(async () => HTTP.ky(await urlOf({ gemini: "daily" })), "quota");
  assert.equal((await response.json()).error.code, 429);
});

test("a POST that was accepted and redirected may have taken effect", async () => {
  const through = async (client, location) => client(await urlOf({ status: 303, headers: { location } }));
  const overloaded = await urlOf({ gemini: "overloaded" });
  await fails(() => HTTP.got(overloaded), "refused");
  for (const client of [HTTP.got, HTTP.ky]) await fails(() => through(client, overloaded), "unknown");
  await fails(() => through(HTTP.got, faults.dead), "unknown");
});

test("a POST that Express's connect-timeout answers with 503 is not sent again", async (t) => {
  let effects = 0;
  const app = express().set("env", "test");
  const port = await listen(t, createServer(app.post("/", timeout(10), () => void effects++)));
  const response = await createFetch({ initialDelay: 1 })(`http://127.0.0.1:${port}`, { method: "POST" });
  assert.deepEqual([response.status, reportOf(response).reason, effects], [503, "unsafe", 1]);
});

test("the AWS SDK: the name, the headers and the message are read", async () => {
  const named = (status, name, message, headers) => async () =>
    aws(await urlOf({ status, headers, json: { __type: `com.amazonaws.dynamodb.v20120810#${name}`, message } }));
  await fails(named(400, "ThrottlingException", "No", { "x-amz-retry-after": "1500" }), "throttled", 1500);
  await fails(named(400, "ProvisionedThroughputExceededException", "No"), "throttled");
  await fails(named(429, "ThrottlingException", "Too many tokens per day, please wait."), "quota");
  await fails(named(400, "ValidationException", "No"), "permanent");
  await fails(named(500, "InternalServerError", "No"), "unknown");
});

test("Stripe's SDK: the status, the headers and the code are read, and no reply proves that nothing happened", async () => {
  const coded = (status, code, headers) => async () =>
    stripe(await urlOf({ status, headers, json: { error: { code } } }));
  await fails(coded(429, "rate_limit", { "retry-after": "7" }), "unknown", 7000);
  await fails(coded(409, "idempotency_key_in_use"), "unknown");
  await fails(coded(500), "unknown");
  await fails(coded(402, "card_declined"), "permanent");
});

for (const [name, call, limit] of [
  ["Stripe's SDK", stripe, { status: 429, json: { error: { code: "rate_limit" } } }],
  ["the AWS SDK", (url) => aws(url, 2), { status: 400, json: { __type: "ThrottlingException" } }],
]) {
  test(`${name}: a limit that its own second try meets is in doubt`, async () => {
    const script = await faults.replies({ fault: "reset" }, limit);
    const error = await retry(() => call(script.url), { idempotent: false }).catch((thrown) => thrown);
    assert.deepEqual([reportOf(error).reason, (await script.requests()).length], ["unsafe", 2]);
  });
}

test("grpc-js: a status, its pushback and its RetryInfo are read, and a failure after the handler is unknown", async (t) => {
  const [same, server] = [(bytes) => bytes, new grpc.Server()];
  let answer;
  server.register("/Shop/Pay", (_call, done) => answer(done), same, same, "unary");
  const port = await new Promise((resolve) =>
    server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (_error, bound) => resolve(bound)),
  );
  const options = { "grpc.max_receive_message_length": 1000, "grpc.enable_http_proxy": 0 };
  const client = new grpc.Client(`127.0.0.1:${port}`, grpc.credentials.createInsecure(), options);
  t.after(() => client.close() ?? server.forceShutdown());
  const pay = (handler) => () => {
    answer = handler;
    return new Promise((_, reject) => client.makeUnaryRequest("/Shop/Pay", same, same, Buffer.of(), reject));
  };
  const status = (code, ...trailer) => {
    const metadata = new grpc.Metadata();
    if (trailer.length > 0) metadata.set(...trailer);
    return pay((done) => done({ code, details: "No", metadata }));
  };
  const field = (tag, ...parts) => Buffer.concat([Buffer.of(tag, Buffer.concat(parts).length), ...parts]);
  const delay = field(0x12, field(0x0a, Buffer.of(0x08, 0xac, 0x02))); // 300 seconds.
  const details = field(0x1a, field(0x0a, Buffer.from("type.googleapis.com/google.rpc.RetryInfo")), delay);

  await fails(status(grpc.status.ABORTED), "refused");
  await fails(status(grpc.status.UNAVAILABLE), "unknown");
  await fails(status(grpc.status.UNAVAILABLE, "grpc-retry-pushback-ms", "1500"), "refused", 1500);
  await fails(status(grpc.status.RESOURCE_EXHAUSTED, "grpc-status-details-bin", details), "throttled", 300_000);
  await fails(
    pay((done) => done(null, Buffer.alloc(2000))),
    "unknown",
  );
});

test("ws: a close and a failed handshake are read", async (t) => {
  const server = createServer();
  new WebSocketServer({ server }).on("connection", (socket, { url }) =>
    url === "/1006" ? socket.terminate() : socket.close(Number(url.slice(1))),
  );
  const port = await listen(t, server);
  const closed = (code) => () =>
    new Promise((_, reject) => new WebSocket(`ws://127.0.0.1:${port}/${code}`).addEventListener("close", reject));
  for (const code of [1001, 1006, 1011, 1012, 1013]) await fails(closed(code), "unknown");
  await fails(closed(1008), "permanent");
  const handshake = (status) => async () => once(new WebSocket(await urlOf({ status })), "open");
  await fails(handshake(401), "permanent");
  await fails(handshake(429), "throttled");
});

test("Nodemailer: a reply is read, and a mail whose reply was lost is unknown", async (t) => {
  const send = (port) =>
    nodemailer
      .createTransport({ host: "127.0.0.1", port, name: "test", ignoreTLS: true })
      .sendMail({ from: "ann@example.test", to: "bob@example.test", text: "Hi" });
  /** With no code, the server drops the connection in place of its reply. */
  const answered = (hook, responseCode) => async () => {
    const sockets = [];
    const answer = (given, _session, done) => {
      given.resume?.();
      if (responseCode) done(Object.assign(new Error("No"), { responseCode }));
      else given.on("end", () => sockets[0].destroy());
    };
    const { server } = new SMTPServer({
      disabledCommands: ["AUTH", "STARTTLS"],
      disableReverseLookup: true,
      [hook]: answer,
    });
    return send(
      await listen(
        t,
        server.on("connection", (socket) => sockets.push(socket)),
      ),
    );
  };
  await fails(() => send(Number(new URL(faults.dead).port)), "refused");
  await fails(answered("onMailFrom", 421), "refused");
  await fails(answered("onData", 451), "refused");
  await fails(answered("onRcptTo", 550), "permanent");
  await fails(answered("onData"), "unknown");
});
