import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { after, test } from "node:test";
import { Pacer, PolicyError, retryEach, Targets } from "ritenta";
import { once, ResultNotStored, StoreUnavailable, sqliteStore } from "ritenta/idempotency";
import { VirtualClock } from "ritenta/testing";
import { counted, errorWith, rejection } from "../operations.mjs";
import { KINDS, startDatabase } from "./stores.mjs";

const rows = (count) => [...Array(count).keys()];

async function all(batch, into = []) {
  for await (const result of batch) into.push(result);
  return into;
}

for (const kind of KINDS) {
  const database = await startDatabase(kind);
  after(database.stop);
  const run = (name, items, work, options = {}, into = []) =>
    all(retryEach(items, work, { checkpoint: { store: database.store, name, key: String }, ...options }), into);

  test(`${kind}: after kill -9, the same program pays for no finished row, and gives every row once, in order`, () => {
    const program = (lastRow) => {
      const worker = join(import.meta.dirname, "batch-worker.mjs");
      const { stdout, signal } = spawnSync(process.execPath, [worker, database.location, lastRow], {
        encoding: "utf8",
      });
      const numbers = (word) => [...stdout.matchAll(new RegExp(`${word} (\\d+)`, "g"))].map(([, row]) => Number(row));
      return { calls: numbers("call"), results: numbers("result"), signal };
    };
    const [killed, again] = [program(100), program(-1)];
    assert.deepEqual([killed.signal, killed.results.length > 0, again.results], ["SIGKILL", true, rows(200)]);
    const repeated = again.calls.filter((row) => killed.calls.includes(row));
    assert.ok(repeated.length <= 8 && repeated.every((row) => !killed.results.includes(row)), `${repeated}`);
  });

  test(`${kind}: a failed response is not kept, and a replayed result names its target`, async () => {
    const options = { targets: new Targets(["first", "second"]) };
    await run("replies", rows(50), () => new Response("", { status: 400 }), options);
    const work = counted((_, { target }) => (target.name === "first" ? Promise.reject(errorWith({ status: 413 })) : 1));
    await run("replies", rows(50), work, options);
    const [{ report }] = await run("replies", rows(50), work, options);
    assert.deepEqual([work.calls, report.attempts, report.target], [100, 0, "second"]);
  });

  test(`${kind}: a value that JSON would lose is named, and not kept`, async () => {
    for (const [value, words] of [
      [{ tags: new Set([1]) }, /a Set would become/],
      [[Number.NaN], /NaN would become/],
    ]) {
      const error = await rejection(run("lossy", [1], () => value));
      assert.deepEqual([error instanceof ResultNotStored, words.test(error.message)], [true, true]);
    }
  });

  test(`${kind}: a finished row costs no call and no turn, and rows that always fail are listed on every run`, async () => {
    const work = counted((row) => (row % 5 === 0 ? Promise.reject(errorWith({ status: 500 })) : { at: new Date(row) }));
    const first = await run("listed", rows(60), work, { initialDelay: 0, fallback: () => "nothing" });
    const [clock, pacer] = [new VirtualClock(), new Pacer({ limits: { requests: "1000/d" } })];
    work.calls = 0;
    const second = await run("listed", rows(60), work, { clock, pacer });
    assert.deepEqual([first[0].value, first[1].value], ["nothing", { at: "1970-01-01T00:00:00.001Z" }]);
    assert.deepEqual([second[1].value, second[1].report.attempts], [first[1].value, 0]);
    assert.deepEqual(
      second.map(({ ok }) => ok),
      rows(60).map((row) => row % 5 !== 0),
    );
    assert.deepEqual([work.calls, (await pacer.snapshot()).limits[0].used], [60, 60]);
    assert.ok((await run("listed", rows(60), () => "mended")).every(({ ok }) => ok));
    assert.equal((await run("listed", [0], assert.fail))[0].value, "mended");
  });

  test(`${kind}: items with one key share one result, any text is a key, and a record expires`, async () => {
    const [work, items] = [counted(() => work.calls), ["é\0", "", "é\0"]];
    await once(database.store, "x", () => "kept", { scope: "shared" });
    const values = async (given) => (await run("shared", given, work, { concurrency: 1 })).map(({ value }) => value);
    assert.deepEqual(await values([...items, "x"]), [1, 2, 1, 3]);
    assert.equal(await once(database.store, "x", assert.fail, { scope: "shared" }), "kept");
    await database.age("%", "expires_at");
    assert.deepEqual(
      [await values(items), await values(items)],
      [
        [4, 5, 4],
        [4, 5, 4],
      ],
    );
  });

  test(`${kind}: a response is kept with its status and its body`, async () => {
    const work = counted((row) => (row ? new Response(null, { status: 204 }) : Response.json("é", { status: 201 })));
    const shown = async ({ value }) => [value.status, value.headers.get("content-type"), await value.text()];
    for (const _ of ["first run", "later run"]) {
      assert.deepEqual(await Promise.all((await run("responses", rows(2), work)).map(shown)), [
        [201, "application/json", '"é"'],
        [204, null, ""],
      ]);
    }
    assert.equal(work.calls, 2);
  });

  test(`${kind}: a result that cannot be kept is still given, and stops the batch`, async () => {
    for (const value of [1n, "x".repeat(2 ** 20)]) {
      const [work, results] = [counted(() => value), []];
      assert.ok((await rejection(run("unkept", rows(100), work, {}, results))) instanceof ResultNotStored);
      assert.ok(results.length === work.calls && work.calls <= 8 && results[0].value === value);
    }
  });
}

test("a store that cannot be opened, or an item with no key, stops the batch before any call", async () => {
  const run = (store, key) =>
    rejection(all(retryEach(rows(3), assert.fail, { checkpoint: { store, name: "job", key } })));
  assert.ok((await run(sqliteStore(import.meta.dirname), String)) instanceof StoreUnavailable);
  assert.ok((await run(sqliteStore(":memory:"), (row) => row.id)) instanceof PolicyError);
});
