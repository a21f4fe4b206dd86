// A worker that charges one key through Drizzle, and dies at a chosen step: drizzle-worker.mjs DATABASE KEY STEP.
import { sql } from "drizzle-orm";
import { drizzle } from "drizzle-orm/node-postgres";
import { drizzleStore, once } from "ritenta/idempotency";

const [url, key, fatalStep] = process.argv.slice(2);
const reach = (step) => step === fatalStep && process.kill(process.pid, "SIGKILL");

await drizzle(url).transaction(async (outer) => {
  await once(
    drizzleStore(outer, sql),
    key,
    async (claim) => {
      reach("after the claim");
      await (await claim.transaction()).execute(sql`INSERT INTO charges VALUES (${key}, 'first')`);
      reach("after the effect");
      return "first";
    },
    { atMostOnce: false },
  );
  reach("after the record");
});
reach("before the reply");
