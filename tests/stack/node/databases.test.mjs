// The errors of database drivers, from real servers.
import assert from "node:assert/strict";
import { once } from "node:events";
import { after, test } from "node:test";
import { PrismaPg } from "@prisma/adapter-pg";
import { PrismaClient } from "@prisma/client";
import { Redis } from "ioredis";
import { MongoClient } from "mongodb";
import mysql from "mysql2/promise";
import postgres from "postgres";
import { createClient } from "redis";
import { reportOf, retry } from "ritenta";
import { rejection } from "../../../bindings-wasm/tests/operations.mjs";
import { fails, startFaults, startService } from "./verdicts.mjs";

const faults = await startFaults();
after(() => faults.stop());
const dead = (scheme) => faults.dead.replace("http", scheme);
const ignore = () => {};

async function serverFor(t, name) {
  const server = await startService(name);
  t.after(() => server.stop());
  return server;
}

/** Two serializable transactions each read what the other writes, so the one that commits last fails as it does. */
async function writeSkew(transaction) {
  const both = ["SELECT count(*) FROM skew", "INSERT INTO skew SELECT (random() * 1e9)::int"];
  await transaction(async (run) => {
    for (const statement of both) await run(statement);
    await transaction(async (inner) => {
      for (const statement of both) await inner(statement);
    });
  });
}

test("postgres.js", async (t) => {
  const server = await serverFor(t, "postgres");
  const sql = postgres(server.url);
  await sql`CREATE TABLE skew (n int)`;
  await fails(() => postgres(dead("postgres"))`SELECT 1`, "refused");
  const transaction = (work) => sql.begin("ISOLATION LEVEL SERIALIZABLE", (each) => work((text) => each.unsafe(text)));
  await fails(() => writeSkew(transaction), "refused");
  await fails(() => sql`SELEKT`, "permanent");
  await fails(() => sql`SELECT pg_terminate_backend(pg_backend_pid())`, "unknown");
  await sql.end({ timeout: 0 });
});

test("Prisma", async (t) => {
  const server = await serverFor(t, "postgres");
  const open = (connectionString, max) => new PrismaClient({ adapter: new PrismaPg({ connectionString, max }) });
  const [prisma, single] = [open(server.url), open(server.url, 1)];
  await prisma.$executeRaw`CREATE TABLE skew (n int PRIMARY KEY)`;
  const options = { isolationLevel: "Serializable", maxWait: 60_000, timeout: 60_000 };
  const transaction = (work) => prisma.$transaction((each) => work((text) => each.$executeRawUnsafe(text)), options);
  await fails(() => writeSkew(transaction), "refused");
  await fails(() => prisma.$executeRaw`DO $$ BEGIN RAISE SQLSTATE '40P01'; END $$`, "refused");
  await fails(() => prisma.skew.createMany({ data: [{ n: 1 }, { n: 1 }] }), "permanent");
  await single.$transaction(
    () => fails(() => single.$transaction(async () => {}, { maxWait: 10 }), "refused"),
    options,
  );
  await fails(() => prisma.$executeRaw`SELECT pg_terminate_backend(pg_backend_pid())`, "unknown");
  await fails(() => open(dead("postgresql")).skew.count(), "unknown");
  await Promise.all([prisma.$disconnect(), single.$disconnect()]);
});

test("mysql2", async (t) => {
  const { url } = await serverFor(t, "mysql");
  const [one, other] = [await mysql.createConnection(url), await mysql.createConnection(url)];
  for (const each of [one, other]) each.on("error", ignore);
  await fails(() => mysql.createConnection(dead("mysql")), "refused");
  for (const statement of ["CREATE DATABASE shop", "CREATE TABLE shop.t (n int KEY)", "BEGIN"])
    await one.query(statement);
  await one.query("INSERT INTO shop.t VALUES (1)");
  await fails(() => one.query("INSERT INTO shop.t VALUES (1)"), "permanent");
  await fails(() => other.query("SELECT * FROM shop.t FOR UPDATE NOWAIT"), "refused");
  await one.query("SET GLOBAL max_connections = 1");
  await fails(() => mysql.createConnection(url), "refused");
  await fails(() => Promise.all([other.query("SELECT sleep(60)"), one.query(`KILL ${other.threadId}`)]), "unknown");
  await fails(() => other.query("SELECT 1"), "unknown");
  await one.end();
});

const REDIS = {
  async ioredis(url) {
    const client = new Redis(url, { retryStrategy: null }).on("error", ignore);
    await once(client, "ready");
    return (...words) => client.call(...words);
  },
  async "node-redis"(url) {
    const client = await createClient({ url, socket: { reconnectStrategy: false } })
      .on("error", ignore)
      .connect();
    return (...words) => client.sendCommand(words);
  },
};

for (const [name, connect] of Object.entries(REDIS)) {
  test(name, async (t) => {
    const server = await serverFor(t, "redis");
    const send = await connect(server.url);
    await fails(() => connect(dead("redis")), "refused");
    // A refusal may be that of a command that ioredis sent again, or of one part of a pipeline of node-redis.
    for (const word of ["LOADING", "TRYAGAIN", "CLUSTERDOWN"]) {
      await fails(() => send("EVAL", `return redis.error_reply('${word} not now')`, "0"), "unknown");
    }
    await send("SET", "text", "a");
    // The error is permanent, but for the same reasons a call that is not idempotent may have taken effect.
    const { reason, kind } = reportOf(await rejection(retry(() => send("LPUSH", "text", "1"), { idempotent: false })));
    assert.deepEqual([reason, kind], ["permanent", "unknown"]);
    await send("REPLICAOF", "127.0.0.1", new URL(faults.dead).port);
    await fails(() => send("INCR", "n"), "unknown");
    await fails(
      () => Promise.all([send("XREAD", "BLOCK", "0", "STREAMS", "empty", "$"), server.tell("stop")]),
      "unknown",
    );
  });
}

test("mongodb", async (t) => {
  const { url } = await serverFor(t, "mongodb");
  const open = (options) => {
    const client = new MongoClient(url, { retryWrites: false, ...options });
    t.after(() => client.close());
    return client;
  };
  await fails(() => open({ replicaSet: "one", serverSelectionTimeoutMS: 100 }).connect(), "refused");
  await open({ directConnection: true }).db("admin").command({ replSetInitiate: {} });
  const client = open({ replicaSet: "one" });
  const orders = client.db("shop").collection("orders");
  await orders.insertOne({ _id: 1 });
  await fails(() => orders.insertOne({ _id: 1 }), "permanent");

  const fail = (command, how) =>
    client
      .db("admin")
      .command({ configureFailPoint: "failCommand", mode: { times: 2 }, data: { failCommands: [command], ...how } });
  const [one, other] = [client.startSession(), client.startSession()];
  for (const session of [one, other]) session.startTransaction();
  await orders.deleteOne({ _id: 1 }, { session: one });
  await fails(() => orders.deleteOne({ _id: 1 }, { session: other }), "refused");
  await fail("commitTransaction", { closeConnection: true });
  await fails(() => one.commitTransaction(), "unknown");
  for (const how of [{ closeConnection: true }, { errorCode: 10107 }]) {
    await fail("insert", how);
    await fails(() => orders.insertOne({}), "unknown");
  }
  await Promise.all([one.endSession(), other.endSession()]);

  // The driver's own second try of a write finds no server.
  const retrying = open({ replicaSet: "one", retryWrites: true, serverSelectionTimeoutMS: 1000, appName: "lost" });
  await retrying.connect();
  const data = { failCommands: ["insert", "hello", "isMaster"], closeConnection: true, appName: "lost" };
  await client.db("admin").command({ configureFailPoint: "failCommand", mode: "alwaysOn", data });
  await fails(() => retrying.db("shop").collection("orders").insertOne({}), "unknown");
  await client.close();
});
