// A nightly job that outlasts a short outage. However many instances start it, one makes the attempts, and only that
// one raises the alarm if they all fail.
// With ritenta and pg installed, on each instance: DATABASE_URL=postgresql://... node nightly.ts
import { Pool } from "pg";
import { type RetryEvent, retry } from "ritenta";
import { once, postgresStore } from "ritenta/idempotency";

const pool = new Pool({ connectionString: process.env.DATABASE_URL });
const store = postgresStore(pool);
const today = new Date().toISOString().slice(0, 10);

// Only the error's name: a driver's message can hold the connection string.
const logFailure = ({ attempt, errorType }: RetryEvent): void => console.log(`attempt ${attempt} failed: ${errorType}`);

// After a passing failure it waits 30 s, then 120 s, and then rethrows the last error.
function patiently<Result>(operation: () => Promise<Result>): Promise<Result> {
  return retry(operation, { name: "nightly", delays: ["30s", "2m"], onRetry: logFailure, onGiveUp: logFailure });
}

async function purgeSessions(): Promise<number | null> {
  const { rowCount } = await pool.query("DELETE FROM sessions WHERE expires_at < now()");
  console.log(`purged ${rowCount} sessions`);
  return rowCount;
}

let failure: unknown;

// The attempts are inside the claim, and a failure is tonight's result too, so no other instance starts them again.
async function runTonight(): Promise<string> {
  try {
    return `${await patiently(purgeSessions)} sessions are gone`;
  } catch (error) {
    failure = error;
    return "the job failed";
  }
}

// An instance that finds another at work waits for its result. The job is safe to repeat, so it takes over from one
// that has died.
const terms = { scope: "purge-sessions", wait: "6h", atMostOnce: false, retention: "7d" };

try {
  // While the store is away the instances cannot agree, so each one tries it, and raises an alarm of its own.
  console.log(`${today}: ${await patiently(() => once(store, today, runTonight, terms))}`);
  if (failure !== undefined) throw failure;
} finally {
  await pool.end();
}
