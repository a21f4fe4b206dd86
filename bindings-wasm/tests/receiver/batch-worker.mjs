// Runs a batch under a checkpoint, prints each call and result, and kills itself at the row that it is given.
import { writeSync } from "node:fs";
import { retryEach } from "ritenta";
import { connect } from "./stores.mjs";

const [location, lastRow] = process.argv.slice(2);
const { store, close } = connect(location);
const checkpoint = { store, name: "killed", key: String };

function work(row) {
  writeSync(1, `call ${row}\n`);
  if (row === Number(lastRow)) process.kill(process.pid, "SIGKILL");
  return row * 2;
}

for await (const { value } of retryEach(Array(200).keys(), work, { checkpoint })) writeSync(1, `result ${value / 2}\n`);
await close();
