// A nightly job that outlasts a short outage, and runs once however many instances start it.
// With ritenta and pg installed, on each instance: DATABASE_URL=postgresql://... node nightly.ts
import { Pool } from "pg";
import { type RetryEvent, retry } from "ritenta";
import { type Claim, once, type PostgresClient, postgresStore } from "ritenta/idempotency";

async function purgeSessions(claim: Claim<PostgresClient>): Promise<number | null> {
  // These deletions and the record that says "done tonight" are committed together.
  const database = await claim.transaction();
  const { rowCount } = await database.query("DELETE FROM sessions WHERE expires_at < now()");
  console.log(`purged ${rowCount} sessions`);
  return rowCount;
}

// Only the error's name: a driver's message can hold the connection string.
const logFailure = ({ attempt, errorType }: RetryEvent): void => console.log(`attempt ${attempt} failed: ${errorType}`);

const pool = new Pool({ connectionString: process.env.DATABASE_URL });
const store = postgresStore(pool);
const today = new Date().toISOString().slice(0, 10);

// An instance that finds another at work waits for its result. All of the job is in its transaction, so it is safe
// to take over from one that has died.
const run = () =>
  once(store, today, purgeSessions, { scope: "purge-sessions", wait: "6h", atMostOnce: false, retention: "7d" });

try {
  // After a passing failure it waits 30 s, then 120 s, and then rethrows the last error.
  const purged = await retry(run, {
    name: "nightly",
    delays: ["30s", "2m"],
    onRetry: logFailure,
    onGiveUp: logFailure,
  });
  console.log(`${today}: ${purged} sessions are gone`);
} finally {
  await pool.end();
}
