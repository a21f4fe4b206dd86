// Runs the batch recipe through Gemini's SDK, a checkpoint and PostgreSQL.
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { GoogleGenAI } from "@google/genai";
import pg from "pg";
import { startDatabase } from "../receiver/stores.mjs";
import { startFaults } from "../services.mjs";
import { writeModules } from "./typescript.mjs";

const read = (path) => readFileSync(join(import.meta.dirname, "../../..", path), "utf8");
const [, wholeJob] = read("docs/jobs/batch.md").split("## A whole job");
const blockIn = (language) => new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, "ms").exec(wholeJob)[1];
const answer = (text) => ({ json: { candidates: [{ content: { parts: [{ text }] } }] } });

const [recipe] = writeModules("batch", [blockIn("ts")]);
const [db, faults] = await Promise.all([startDatabase("PostgreSQL"), startFaults()]);
const [pool, folder] = [new pg.Pool({ connectionString: db.location }), mkdtempSync(join(tmpdir(), "ritenta-batch-"))];
process.chdir(folder);
after(async () => {
  await pool.end();
  await Promise.all([db.stop(), faults.stop()]);
  rmSync(folder, { recursive: true });
});

test("every review is labelled through a deadlock, the bar ends full, and a second run makes no call", async (t) => {
  const [bar, { labelAll }] = [t.mock.method(process.stderr, "write", () => true), await import(recipe)];
  await pool.query(blockIn("sql") + read("tests/services/deadlock.sql"));
  const script = await faults.replies({ gemini: "overloaded" }, answer('{"mood":"odd"}'), answer('{"mood":"happy"}'));
  // Replies go out in the order of arrival, so one review may get both of the bad ones.
  const turns = ["gemini-flash-lite-latest", "gemini-flash-latest", "gemini-flash-lite-latest"];
  const gemini = new GoogleGenAI({ apiKey: "test", httpOptions: { baseUrl: script.url } });
  const reviews = Array.from({ length: 120 }, (_, id) => ({ id, text: `Order ${id} was fine.` }));
  for (let run = 0; run < 2; run++) {
    assert.deepEqual(await labelAll(reviews, gemini, pool), []);
    const { rows } = await pool.query("DELETE FROM labels WHERE mood = 'happy' RETURNING review, model");
    const requests = await script.requests();
    assert.deepEqual([rows.length, requests.length], [120, 122]);
    for (const { review, model } of rows) {
      const own = requests.filter(({ body }) => atob(body).includes(`Order ${review} `));
      const asked = own.map(({ path }) => /models\/(.*):/.exec(path)[1]);
      assert.deepEqual([asked, model], [turns.slice(0, asked.length), asked.at(-1)]);
    }
    assert.match(bar.mock.calls.at(-1).arguments[0], /#{30} 120\/120, 0 failed/);
  }
});
