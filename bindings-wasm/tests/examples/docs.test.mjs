// Type-checks and runs every `ts` block of the docs, which xtask passes in as [page, code] pairs.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { withVirtualClock } from "ritenta/testing";
import { startDatabase } from "../receiver/stores.mjs";
import { startFaults, startService } from "../services.mjs";
import { SHOP_AMBIENT } from "./shop.mjs";
import { writeModules } from "./typescript.mjs";

/** The names that a block may use without declaring them. */
const AMBIENT = `
  declare const REDIS_URL: string, rows: number[], upload: (row: number) => Promise<number>;
  declare const url: string, streamUrl: string, geminiUrl: string, body: string, text: string, apiKey: string, DATABASE_URL: string;
  declare function purge(signal?: AbortSignal): Promise<number>;
  declare function userOf(request: Request): string;
  ${SHOP_AMBIENT}`;

/** These have tests of their own, since they are routes of Next.js, import each other, or are whole programs. */
const isRunElsewhere = ([page, code]) => /jobs\/(model|payment)/.test(page) || code.startsWith("// nightly.ts");
const blocks = JSON.parse(process.env.RITENTA_BLOCKS).filter((block) => !isRunElsewhere(block));
const modules = writeModules(
  "docs",
  blocks.map(([page, code]) => `// ${page}\n${code}\nexport {};`),
  AMBIENT,
);

const [db, faults, redis] = await Promise.all([startDatabase("PostgreSQL"), startFaults(), startService("redis")]);
await db.sql("CREATE TABLE accounts AS SELECT n AS id, 100 AS cents FROM generate_series(1, 2) n");
const folder = mkdtempSync(join(tmpdir(), "ritenta-docs-"));
process.chdir(folder);
after(async () => {
  await Promise.all([db.stop(), faults.stop(), redis.stop()]);
  rmSync(folder, { recursive: true });
});

/** An answer that each SDK, and a poll, accepts. */
const json = {
  status: "done",
  choices: [{ message: { content: "Hi" } }],
  candidates: [{ content: { parts: [{ text: "Hi" }] } }],
};

for (const [index, [page, code]] of blocks.entries()) {
  test(`block ${index + 1}, in ${page}, runs`, async () => {
    const script = await faults.replies({ status: 503 }, { json });
    let purges = 0;
    Object.assign(globalThis, {
      url: script.url,
      streamUrl: (await faults.replies({ stream: "chat", fail: "error" }, { stream: "chat" })).url,
      geminiUrl: (await faults.replies({ gemini: "daily" })).url,
      body: "{}",
      text: '{ "delays": ["30s", "2m"] }',
      apiKey: "for-the-stand-in",
      DATABASE_URL: db.location,
      purge: async () => (++purges % 3 ? Promise.reject(Object.assign(new Error("down"), { code: "ECONNRESET" })) : 7),
      userOf: () => "ann",
      REDIS_URL: redis.url,
      rows: [1, 2],
      upload: async (row) => row,
    });
    const { worker, redis: client, POST } = await withVirtualClock(() => import(modules[index]));
    if (/gemini\(url,.*request/.test(code))
      assert.deepEqual(await (await POST(new Request(script.url, { method: "POST", body: "{}" }))).json(), json);
    await worker?.close();
    client?.disconnect();
    if (/(?<!\.)\burl\b(?!:)/.test(code))
      assert.ok((await script.requests()).length >= 2, "it retries the first reply, a 503");
  });
}
