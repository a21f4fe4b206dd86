// Holds the recipes of the receiving side to what their text says.
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { counted, rejection } from "../operations.mjs";
import { startDatabase } from "../receiver/stores.mjs";
import { SHOP_AMBIENT } from "./shop.mjs";
import { writeModules } from "./typescript.mjs";

const page = readFileSync(join(import.meta.dirname, "../../../docs/recipes/receiving.md"), "utf8");
const blocks = [...page.matchAll(/^```ts\n(.*?)^```/gms)].map(([, code]) => code);
const modules = writeModules("receiving", blocks, `${SHOP_AMBIENT} declare const DATABASE_URL: string;`);

// The folder is beside the packages, where a Node with no SQLite of its own finds better-sqlite3.
const [db, folder] = [await startDatabase("PostgreSQL"), mkdtempSync(join(import.meta.dirname, "../target/stores-"))];
process.chdir(folder);
Object.assign(globalThis, {
  DATABASE_URL: db.location,
  currentUserId: async () => "ann",
  redirect(url) {
    throw Object.assign(new Error("NEXT_REDIRECT"), { digest: `NEXT_REDIRECT;push;${url};307;` });
  },
});
const [{ onPayment, pool }, { openTicket }] = await Promise.all(modules.map((each) => import(each)));
after(() =>
  pool
    .end()
    .then(db.stop)
    .then(() => rmSync(folder, { recursive: true })),
);

test("an event is credited once, though its first delivery fails and the next five come together", async () => {
  const event = { id: "evt_1", account: 1, cents: 5 };
  await assert.rejects(onPayment(event), /accounts/);
  await db.sql("CREATE TABLE accounts AS SELECT 1 AS id, 100 AS cents");
  await Promise.all(Array.from({ length: 5 }, () => onPayment(event)));
  assert.deepEqual(await db.sql("SELECT cents FROM accounts"), [{ cents: 105 }]);
});

test("a form that is submitted twice opens one ticket, and both go to its page", async () => {
  globalThis.helpDesk = { open: counted(async () => ({ id: 1 })) };
  const form = new FormData();
  for (const [name, value] of Object.entries({ key: "form-1", question: "Where is it?" })) form.set(name, value);
  const digests = (await Promise.all([1, 2].map(() => rejection(openTicket(form))))).map(({ digest }) => digest);
  assert.deepEqual([digests, helpDesk.open.calls], [Array(2).fill("NEXT_REDIRECT;push;/tickets/1;307;"), 1]);
});
