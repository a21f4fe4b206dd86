// A worker that charges one key, and halts at a chosen step until it is killed or reads a line.
import { readSync, writeSync } from "node:fs";
import { once } from "ritenta/idempotency";
import { charge, connect } from "./stores.mjs";

const [location, key, haltAt, lease] = process.argv.slice(2);
const { store, close } = connect(location);

/** Blocks the whole process, as a long pause would. */
function reach(step) {
  if (step !== haltAt) return;
  writeSync(1, "halted\n");
  for (;;) {
    try {
      return readSync(0, Buffer.alloc(1));
    } catch (error) {
      if (error.code !== "EAGAIN") throw error;
    }
  }
}

async function work(claim) {
  reach("after the claim");
  await charge(claim);
  reach("after the effect");
  return "the first worker";
}

const outcome = await once(store, key, work, { lease, atMostOnce: false }).catch((error) => error.name);
reach("before the reply");
console.log(outcome);
await close();
