// A receiver that tells the test of each step of its work, and waits for its word: worker.mjs DATABASE TEST.
import { createServer } from "node:http";
import pg from "pg";
import { claimOf, idempotent, postgresStore } from "ritenta/idempotency";

const [connectionString, test] = process.argv.slice(2);
const pool = new pg.Pool({ connectionString });
/** Requests take turns at these, so that some meet a claim that their store does not know. */
const stores = [postgresStore(pool), postgresStore(pool)];
let requests = 0;
console.error = () => {};

async function pay(request, reach) {
  const claim = claimOf(request);
  await reach("claimed", claim.rerun);
  let word = await reach("charged");
  if (word === "" && request.url.includes("transaction")) {
    await (await claim.transaction()).query("INSERT INTO charges VALUES ($1)", [claim.key]);
    word = await reach("written");
  }
  if (word === "throw") throw new Error("a later step failed");
  return word === "" ? new Response("paid", { status: 201 }) : new Response("relayed", { status: Number(word) });
}

const server = createServer(async ({ url, method, headers }, outgoing) => {
  const run = crypto.randomUUID();
  const reach = async (step, detail = "") =>
    (await (await fetch(`${test}/${headers["idempotency-key"]}/${run}/${step}/${detail}`)).text()).replace(
      "cancel",
      "",
    );
  const terms = url.includes("repeatable") ? { atMostOnce: false } : {};
  const handler = idempotent(pay, { store: stores[requests++ % 2], scope: () => "", ...terms });
  await reach("arrived");
  const response = await handler(new Request(`http://worker${url}`, { method, headers }), reach).catch(
    () => new Response("the handler threw", { status: 500 }),
  );
  await reach("settled", response.status);
  outgoing.writeHead(response.status, [...response.headers]).end(await response.text());
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.on("end", () => process.exit()).resume();
