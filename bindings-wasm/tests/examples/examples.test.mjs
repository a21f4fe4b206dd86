import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";
import { createFetch } from "ritenta";
import { startDatabase } from "../receiver/stores.mjs";
import { NEXT_START, startFaults, startNext } from "../services.mjs";
import { writeModules } from "./typescript.mjs";

const examples = join(import.meta.dirname, "../../../examples");
const [db, faults] = await Promise.all([startDatabase("PostgreSQL"), startFaults()]);
after(() => Promise.all([db.stop(), faults.stop()]));

test("the payment route charges once for each payment, through a proxy that drops replies", async (t) => {
  await db.sql("DROP TABLE charges; CREATE TABLE charges (id serial PRIMARY KEY, customer text, cents bigint)");
  const server = await startNext(NEXT_START, { cwd: join(examples, "nextjs"), env: { DATABASE_URL: db.location } });
  t.after(server.stop);
  const proxy = await faults.script({ proxy: { upstream: server.url, drop: 0.5, seed: 3 } });
  const send = createFetch({ maxAttempts: 30, initialDelay: 1, maxDelay: 10 });
  const pay = (key, cents) =>
    send(`${proxy.url}/api/payments`, {
      method: "POST",
      headers: { "idempotency-key": key, "x-customer": "ann" },
      body: JSON.stringify({ cents }),
    });
  for (let cents = 1; cents <= 10; cents++)
    assert.deepEqual(await (await pay(cents, cents)).json(), { id: cents, cents });
  assert.equal((await pay(1, 99)).status, 422);
  assert.equal((await db.sql("SELECT id FROM charges")).length, 10);
  assert.ok((await proxy.requests()).length > 12);
});

const nightlyPage = readFileSync(join(examples, "../docs/jobs/nightly.md"), "utf8");
const [nightlyJob] = writeModules("nightly", [/^\/\/ nightly\.ts.*?(?=^```)/ms.exec(nightlyPage)[0]]);

/** Runs the nightly job with its waits cut to a second, and gives what it printed and the waits that it asked for. */
async function nightly(DATABASE_URL) {
  const job = JSON.stringify(nightlyJob);
  const code = `
    const realTimeout = setTimeout;
    globalThis.setTimeout = (action, delay) => {
      if (delay < 30_000) return realTimeout(action, delay);
      console.log("waits", delay);
      return realTimeout(action, 1000);
    };
    await import(${job}).catch((error) => console.log("threw", error.name));`;
  const flags = ["--input-type=module", "--eval", code];
  return (await promisify(execFile)(process.execPath, flags, { env: { DATABASE_URL } })).stdout.trim().split("\n");
}

test("a nightly job that keeps failing makes three attempts and raises one alarm across three instances", async (t) => {
  await db.sql(`CREATE TABLE sessions (expires_at timestamptz); CREATE SEQUENCE attempts;
    CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql
      AS 'BEGIN PERFORM nextval(''attempts''); RAISE deadlock_detected; END';
    CREATE TRIGGER failing BEFORE DELETE ON sessions EXECUTE FUNCTION fail()`);
  t.after(() => db.sql("DROP TABLE sessions; DELETE FROM ritenta_idempotency"));
  const lines = (await Promise.all([1, 2, 3].map(() => nightly(db.location)))).flat();
  const [{ attempts }] = await db.sql("SELECT last_value::int AS attempts FROM attempts");
  assert.deepEqual([attempts, lines.filter((line) => line.startsWith("threw"))], [3, ["threw error"]]);
  assert.equal(lines.filter((line) => line.endsWith(": the job failed")).length, 3);
});

test("a nightly job that outlasts its lease runs once across three instances, with no false alarm", async () => {
  await db.sql(
    "CREATE TABLE sessions AS SELECT now() + n * interval '1 day' AS expires_at FROM unnest('{-2,-1,1}'::int[]) n",
  );
  await db.sql(`CREATE FUNCTION slowly() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(17); RETURN NULL; END';
    CREATE TRIGGER slow AFTER DELETE ON sessions EXECUTE FUNCTION slowly()`);
  const outputs = await Promise.all([1, 2, 3].map(() => nightly(db.location)));
  assert.equal(
    outputs
      .flat()
      .filter((line) => !line.endsWith("are gone"))
      .join(),
    "purged 2 sessions",
  );
  for (const lines of outputs) assert.match(lines.at(-1), /: 2 sessions are gone$/);
});

test("in an outage the nightly job waits 30 s and 120 s, logs only the error's name, and rethrows it", async () => {
  const failed = (attempt) => `attempt ${attempt} failed: StoreUnavailable`;
  const lines = await nightly(faults.dead.replace("http://", "postgresql://ann:hunter2@"));
  assert.deepEqual(lines, [failed(1), "waits 30000", failed(2), "waits 120000", failed(3), "threw StoreUnavailable"]);
});
