// Runs the payment recipe from the button, through a worker process and Stripe's SDK, to a stand-in for Stripe.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, test } from "node:test";
import { eventually } from "../operations.mjs";
import { startDatabase } from "../receiver/stores.mjs";
import { startFaults, startProgram, startService } from "../services.mjs";
import { writeModules } from "./typescript.mjs";

const page = readFileSync(join(import.meta.dirname, "../../../docs/jobs/payment.md"), "utf8");
const blocksIn = (language) =>
  [...page.matchAll(/^```(\w+)\n(.*?)^```/gms)].filter(([, tag]) => tag === language).map(([, , code]) => code);

const [db, faults, provider] = await Promise.all([startDatabase("PostgreSQL"), startFaults(), startService("stripe")]);
await db.sql(blocksIn("sql")[0]);

const SHOP = `
  import { Pool } from "pg";
  import Stripe from "stripe";
  export const pool = new Pool({ connectionString: "${db.location}" });
  const standIn = { host: "127.0.0.1", port: ${new URL(provider.url).port}, protocol: "http", telemetry: false } as const;
  export const stripe = new Stripe("sk_test_none", standIn);
  export const sessionOf = (_: Request): { userId?: string; guestId?: string } => ({ userId: "ann" });`;
const linked = blocksIn("ts").map((code) => code.replace("./shop.js", "./0.mjs").replace("./checkout.js", "./2.mjs"));
const [shopModule, buttonModule, checkoutModule, settleModule] = writeModules("payment", [SHOP, ...linked]);
const [{ pool, stripe }, { pay }, { settle }] = await Promise.all(
  [shopModule, buttonModule, settleModule].map((path) => import(path)),
);

async function startWorker() {
  const { child, line } = startProgram(join(import.meta.dirname, "payment-worker.mjs"), [checkoutModule]);
  return { child, url: await line() };
}

const worker = await startWorker();
const browseTo = (href) => Object.assign(globalThis, { location: { href } });
beforeEach(() => browseTo(worker.url));
after(async () => {
  worker.child.kill();
  await pool.end();
  await Promise.all([db.stop(), faults.stop(), provider.stop()]);
});

async function newOrder(shopper = "user:ann") {
  const customer = crypto.randomUUID();
  await db.sql("INSERT INTO orders (shopper, customer, cents) VALUES (?, ?, 500)", shopper, customer);
  const load = async () => (await db.sql("SELECT key, payment FROM orders WHERE customer = ?", customer))[0];
  const charges = async () =>
    (await stripe.paymentIntents.list({ customer })).data.filter(({ status }) => status === "succeeded");
  return {
    load,
    charges,
    click: async (paymentMethod) => pay((await load()).key, paymentMethod),
    async assertPaidOnce() {
      const found = (await charges()).map(({ id, amount }) => [id, amount]);
      assert.deepEqual(found, [[(await load()).payment, 500]]);
    },
  };
}

test("a double click charges once, and so does a click with another card or after the key is forgotten", async () => {
  const order = await newOrder();
  assert.deepEqual(await Promise.all([order.click("pm_slow"), order.click("pm_slow")]), ["paid", "paid"]);
  assert.equal(await order.click("pm_other"), "stale");
  await db.age((await order.load()).key, "expires_at");
  assert.equal(await order.click("pm_other"), "paid");
  await order.assertPaidOnce();
});

test("a declined card is an answer, a stale page gets it again, and another card then pays", async () => {
  const order = await newOrder();
  const { key: stale } = await order.load();
  assert.deepEqual([await order.click("pm_declined"), await pay(stale, "pm_declined")], ["declined", "declined"]);
  assert.deepEqual([await order.click("pm_missing"), await order.click("pm_good")], ["declined", "paid"]);
  await order.assertPaidOnce();
});

test("a reply that is lost is asked for again", async () => {
  const order = await newOrder();
  const proxy = await faults.script({ proxy: { upstream: worker.url, drop: 0.5, seed: 3 } });
  const plainFetch = fetch;
  globalThis.fetch = (input, init) => plainFetch(`${proxy.url}/checkout`, init ?? input);
  const answer = await order.click("pm_good").finally(() => Object.assign(globalThis, { fetch: plainFetch }));
  assert.deepEqual([answer, (await proxy.requests()).length > 1], ["paid", true]);
  await order.assertPaidOnce();
});

test("a click that reaches no shop, or is for a guest's order, charges nothing and says so", async () => {
  const order = await newOrder("guest:ann");
  assert.equal(await order.click("pm_good"), "failed");
  browseTo(faults.dead);
  assert.deepEqual([await order.click("pm_good"), await order.charges()], ["failed", []]);
});

test("a worker that dies after the charge leaves it pending, until settling writes the order", async () => {
  const [order, doomed] = [await newOrder(), await startWorker()];
  browseTo(doomed.url);
  const click = order.click("pm_slow");
  await eventually(async () => (await order.charges()).length > 0);
  doomed.child.kill("SIGKILL");
  assert.equal(await click, "pending");

  browseTo(worker.url);
  assert.equal(await order.click("pm_slow"), "pending");
  await settle();
  assert.equal((await order.load()).payment, null, "it is too new to settle");
  await settle(0);
  await order.assertPaidOnce();
  assert.equal(await order.click("pm_slow"), "paid");
});

test("an outage at Stripe leaves it pending, until settling finds no charge and lets another card pay", async () => {
  const order = await newOrder();
  assert.deepEqual([await order.click("pm_outage"), await order.click("pm_good")], ["pending", "stale"]);
  await settle(0);
  assert.equal(await order.click("pm_good"), "paid");
  await order.assertPaidOnce();
});
