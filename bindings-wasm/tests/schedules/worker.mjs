// A receiver that tells the test of each step of its work, and waits for its word: worker.mjs DATABASE TEST.
import { createServer } from "node:http";
import pg from "pg";
import { claimOf, idempotent, postgresStore } from "ritenta/idempotency";

const [connectionString, test] = process.argv.slice(2);
const store = postgresStore(new pg.Pool({ connectionString }));
console.error = () => {};

async function pay(request, reach) {
  const claim = claimOf(request);
  await reach("claimed", claim.rerun);
  await reach("charged");
  if (request.url.includes("transaction")) {
    await (await claim.transaction()).query("INSERT INTO charges VALUES ($1)", [claim.key]);
    await reach("written");
  }
  return new Response("paid", { status: 201 });
}

const server = createServer(async ({ url, method, headers }, outgoing) => {
  const run = crypto.randomUUID();
  const reach = async (step, detail = "") =>
    (await fetch(`${test}/${headers["idempotency-key"]}/${run}/${step}/${detail}`)).text();
  const handler = idempotent(pay, { store, scope: () => "", lease: "1h", atMostOnce: url.includes("strict") });
  await reach("arrived");
  const response = await handler(new Request(`http://worker${url}`, { method, headers }), reach).catch(
    () => new Response("the handler threw", { status: 500 }),
  );
  await reach("settled", response.status);
  outgoing.writeHead(response.status, [...response.headers]).end(await response.text());
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.on("end", () => process.exit()).resume();
