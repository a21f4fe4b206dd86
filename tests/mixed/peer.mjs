// The Node side of the mixed tests: peer.mjs COMMAND ARGUMENT..., run where the package is installed.
// It prints its answer as JSON.
import { once as event } from "node:events";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

const require = createRequire(`${process.cwd()}/`);
const { Policy } = require("ritenta");
const { idempotent, once, postgresStore, sqliteStore } = require("ritenta/idempotency");

const isSqlite = (address) => !address.startsWith("postgresql:");
const open = (address) =>
  isSqlite(address) ? sqliteStore(address) : postgresStore(new (require("pg").Pool)({ connectionString: address }));

const commands = {
  async race(address, name, keys) {
    const store = open(address);
    async function work(claim) {
      const db = await claim.transaction();
      if (isSqlite(address)) db.prepare("INSERT INTO charges VALUES (?, ?)").run(claim.key, name);
      else await db.query("INSERT INTO charges VALUES ($1, $2)", [claim.key, name]);
      return { by: name };
    }
    console.log("ready");
    await event(process.stdin, "data");
    const results = {};
    for (const key of JSON.parse(keys)) {
      while (!results[key]) {
        results[key] = await once(store, key, work, { payload: `é${key}` }).catch((error) => {
          if (error.name !== "KeyInProgress") throw error;
          return sleep(5);
        });
      }
    }
    return results;
  },

  once: (address, key, payload, result) =>
    once(open(address), key, () => JSON.parse(result), { payload, scope: "é", atMostOnce: false }).catch(
      (error) => error.name,
    ),

  async http(address, key, target, body) {
    const headers = { "content-type": "application/octet-stream", "x-by": "nodé" };
    const handler = () => new Response(new Uint8Array([0, 255, 1]), { status: 201, headers });
    const route = idempotent(handler, { store: open(address), scope: () => "é" });
    const request = new Request(`http://shop.invalid${target}`, {
      method: "POST",
      headers: { "idempotency-key": key },
      body,
    });
    const response = await route(request);
    return [response.status, Object.fromEntries(response.headers), [...new Uint8Array(await response.arrayBuffer())]];
  },

  save(policy, seed, failures) {
    const run = Policy.fromJSON(policy).start({ seed: BigInt(seed), now: 0 });
    const waits = [];
    for (let now = 0; waits.length < Number(failures); now += Math.ceil(waits.at(-1))) {
      run.next(now);
      waits.push(run.record({ kind: "refused" }, now).delay);
    }
    return { waits, key: run.idempotencyKey, text: run.save() };
  },
};

const [command, ...given] = process.argv.slice(2);
const answer = await commands[command](...given);
process.stdout.write(`${JSON.stringify(answer)}\n`, () => process.exit());
