// Holds the recipes of the receiving side to what their text says.
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, test } from "node:test";
import { sqliteStore } from "ritenta/idempotency";
import { rejection } from "../operations.mjs";
import { startDatabase } from "../receiver/stores.mjs";
import { Provider, SHOP_AMBIENT } from "./shop.mjs";
import { writeModules } from "./typescript.mjs";

const page = readFileSync(join(import.meta.dirname, "../../../docs/recipes/receiving.md"), "utf8");
const blocks = [...page.matchAll(/^```ts\n(.*?)^```/gms)].map(([, code]) => code);
const modules = writeModules("receiving", blocks, `${SHOP_AMBIENT} declare const DATABASE_URL: string;`);

// The folder is beside the packages, where a Node with no SQLite of its own finds better-sqlite3.
const [db, folder] = [await startDatabase("PostgreSQL"), mkdtempSync(join(import.meta.dirname, "../target/stores-"))];
process.chdir(folder);
Object.assign(globalThis, {
  DATABASE_URL: db.location,
  sessionOf: (request) => JSON.parse(request.headers.get("session")),
  currentUserId: async () => "ann",
  redirect(url) {
    throw Object.assign(new Error("NEXT_REDIRECT"), { digest: `NEXT_REDIRECT;push;${url};307;` });
  },
});
const [{ POST }, { onPayment, pool }, { buy }, { settle }] = await Promise.all(modules.map((each) => import(each)));
after(() =>
  pool
    .end()
    .then(db.stop)
    .then(() => rmSync(folder, { recursive: true })),
);
beforeEach((t) => {
  globalThis.provider = new Provider();
  t.mock.method(console, "error", () => {});
});

async function checkout(session, key, cents = 5) {
  const headers = { session: JSON.stringify(session), "idempotency-key": key };
  const response = await POST(
    new Request("http://127.0.0.1/", { method: "POST", headers, body: `{"cents":${cents}}` }),
  );
  const { id, code } = await response.json();
  return `${response.status} ${id ?? code}`;
}

test("each shopper who sends the same key pays once for their own cart", async () => {
  const shoppers = [{ userId: "7" }, { userId: "8" }, { guestId: "7" }];
  assert.equal(await checkout(shoppers[0], "cart-1", 0), "400 undefined");
  for (const _ of [1, 2]) {
    for (const [at, shopper] of shoppers.entries()) assert.equal(await checkout(shopper, "cart-1"), `201 ${at + 1}`);
  }
  assert.deepEqual([await checkout({}, "cart-1"), provider.calls], ["400 idempotency_scope_missing", 3]);
});

test("an event is credited once, though its first delivery fails and the next five come together", async () => {
  const event = { id: "evt_1", account: 1, cents: 5 };
  await assert.rejects(onPayment(event), /accounts/);
  await db.sql("CREATE TABLE accounts AS SELECT 1 AS id, 100 AS cents");
  await Promise.all(Array.from({ length: 5 }, () => onPayment(event)));
  assert.deepEqual(await db.sql("SELECT cents FROM accounts"), [{ cents: 105 }]);
});

test("a form that is submitted twice charges once, and both go to its receipt", async () => {
  const form = new FormData();
  for (const [name, value] of Object.entries({ key: "form-1", cents: "5" })) form.set(name, value);
  const digests = (await Promise.all([rejection(buy(form)), rejection(buy(form))])).map(({ digest }) => digest);
  assert.deepEqual([digests, provider.calls], [Array(2).fill("NEXT_REDIRECT;push;/receipts/1;307;"), 1]);
});

test("settling gives the receipt of a charge that was made, and frees the key of one that was not", async (t) => {
  const [store, ann] = [sqliteStore("keys.db"), { userId: "ann" }];
  t.after(store.close);
  for (provider.fails of ["after", "before"]) await assert.rejects(checkout(ann, provider.fails));
  provider.fails = undefined;
  await settle(store);
  assert.equal(await checkout(ann, "after"), "410 idempotency_outcome_unknown", "it is too new to settle");
  await settle(store, 0);
  assert.deepEqual(
    [await checkout(ann, "after"), await checkout(ann, "before"), provider.calls],
    ["201 1", "201 2", 3],
  );
});
