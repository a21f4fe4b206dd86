// Seeded schedules of faults, between a real client, a real receiver in its own process and PostgreSQL.
//
// The worker reports each step, and a schedule's faults strike there. The test ends leases by hand, so that it need
// not wait for them. RITENTA_SCHEDULES sets how many run for each receiver on each of the two terms.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createFetch, reportOf } from "ritenta";
import { once as runOnce } from "ritenta/idempotency";
import { startDatabase } from "../receiver/stores.mjs";
import { listen } from "../services.mjs";
import { Relay } from "./relay.mjs";

const [COUNT, LANES] = [Number(process.env.RITENTA_SCHEDULES ?? 100), 4];
const WORKERS = {
  Node: [process.execPath, join(import.meta.dirname, "worker.mjs")],
  Python: [process.env.PYTHON, join(import.meta.dirname, "../../../bindings-python/tests/receiver/stepping_worker.py")],
};
const STEPS = ["arrived", "claimed", "charged", "written", "settled"];
/** A kill is half as likely as any other fault, since starting a worker is most of the test's time. */
const FAULTS = ["cut", "cancel", "stall", "drop", "lose a message", "lapse", "take over"]
  .flatMap((each) => [each, each])
  .concat("kill");
/** How a handler may end after its charge, and the word that tells it to. */
const ENDINGS = { throw: "throw", "relay a 429": "429", "relay a 503": "503" };

function scheduleOf(seed, isRepeatable) {
  const bytes = createHash("sha256").update(`${seed}`).digest();
  const fault = (_, at) => ({
    step: STEPS[bytes[4 + at * 3] % STEPS.length],
    name: FAULTS[bytes[5 + at * 3] % FAULTS.length],
    size: 1 + (bytes[6 + at * 3] % 12),
  });
  const faults = Array.from({ length: 1 + (bytes[0] % 3) }, fault);
  const [transaction, ending] = [bytes[2] % 2 === 0, Object.keys(ENDINGS)[bytes[1] % 8]];
  if (ending) faults.push({ step: transaction && bytes[3] % 2 ? "written" : "charged", name: ending });
  return { seed, isRepeatable, transaction, faults };
}

/** A worker behind a relay, with its store behind another. It runs one schedule at a time. */
class Lane {
  front = new Relay();
  back = new Relay();
  /** Each reports under its number here, since a report may arrive after its worker has been replaced. */
  #workers = [];

  async open(t, db, [program, script]) {
    this.db = db;
    this.back.upstream = Number(new URL(db.location).port);
    const steps = createServer(async (request, response) =>
      response.end(await this.#reach(...request.url.split("/").slice(1))),
    );
    const store = `postgresql://postgres@127.0.0.1:${await this.back.listen()}/postgres?sslmode=disable`;
    this.command = [program, script, store, `http://127.0.0.1:${await listen(t, steps)}`];
    this.origin = `http://127.0.0.1:${await this.front.listen()}`;
    await this.#start();
  }

  close() {
    for (const each of [this.front, this.back]) each.close();
    this.worker.kill("SIGKILL");
  }

  async #start() {
    const [program, script, store, steps] = this.command;
    const flags = [script, store, `${steps}/${this.#workers.length}`];
    this.worker = spawn(program, flags, { stdio: ["pipe", "pipe", "inherit"] });
    this.#workers.push(this.worker);
    this.front.upstream = Number((await once(this.worker.stdout, "data"))[0]);
  }

  async #reach(number, key, id, step, detail) {
    const { trial } = this;
    if (key !== trial.key) return "";
    if (step === "arrived") trial.runs.set(id, { worker: this.#workers[number] });
    const run = trial.runs.get(id);
    if (run.worker.killed) return "";
    if (step === "claimed") Object.assign(run, { rerun: detail === "true", order: trial.claims++ });
    if (step === "charged") trial.effects.push(run);
    if (step === "settled") run.status = Number(detail);
    const take = (isEnding) => {
      const at = trial.faults.findIndex((fault) => fault.step === step && fault.name in ENDINGS === isEnding);
      return at < 0 ? undefined : trial.faults.splice(at, 1)[0];
    };
    const [fault, ending] = [take(false), take(true)];
    if (ending) trial.struck.push(ending.name);
    return `${(fault && (await this.#strike(fault, run))) ?? ""}${ENDINGS[ending?.name] ?? ""}`;
  }

  async #strike({ name, size }, run) {
    const { trial } = this;
    trial.struck.push(name);
    if (name === "cut") this.front.drop();
    else if (name === "stall") this.back.stall(size * 10);
    else if (name === "drop") this.back.drop(size * 10);
    else if (name === "lose a message") this.back.cutAfter = size;
    else if (name === "cancel") return trial.caller.abort() ?? "cancel";
    else if (name === "kill") {
      this.worker.kill("SIGKILL");
      this.starting = this.#start();
    } else if (name === "take over") {
      await this.db.age(trial.key, "lease_until");
      await this.#post(fetch).catch(() => {});
    } else if (name === "lapse" && run.status === undefined) {
      await this.db.age(trial.key, "lease_until");
    }
    return undefined;
  }

  #running() {
    return [...this.trial.runs.values()].filter((run) => run.status === undefined && !run.worker.killed);
  }

  async #post(send, signal) {
    const { trial } = this;
    const { key, path, effects } = trial;
    // A later call cannot know what an earlier one did, unless the receiver tells it.
    const isFirst = trial.calls++ === 0;
    const noteFailure = (failure) => {
      trial.hidesEffect ||= isFirst && effects.length > 0 && !reportOf(failure).mayHaveTakenEffect;
      return failure;
    };
    const request = { method: "POST", headers: { "idempotency-key": key }, signal };
    const response = await send(this.origin + path, request).catch((error) => Promise.reject(noteFailure(error)));
    if (!response.ok) noteFailure(response);
    return `${response.status} ${await response.text()}`;
  }

  /** Stands for the hour that a client would wait, once nobody is at work on the key. */
  async #letTimePass() {
    await this.starting;
    const [held] = await this.db.sql("SELECT owner FROM ritenta_idempotency WHERE key = ?", this.trial.key);
    if (held === undefined || this.#running().length > 0) return;
    const lapse =
      "UPDATE ritenta_idempotency SET lease_until = 1 WHERE key = ? AND owner = ? AND lease_until IS NOT NULL";
    await this.db.sql(lapse, this.trial.key, held.owner);
  }

  async run({ seed, isRepeatable, transaction, faults }) {
    const path = `/${isRepeatable ? "repeatable" : "default"}/${transaction ? "transaction" : "outside"}`;
    const trial = {
      key: `k${seed}`,
      path,
      faults: [...faults],
      calls: 0,
      hidesEffect: false,
      claims: 0,
      struck: [],
      runs: new Map(),
      effects: [],
    };
    this.trial = trial;
    let now = 0;
    const wait = async (delay) => {
      now += delay;
      await sleep(10);
      await this.#letTimePass();
    };
    const send = createFetch({ maxAttempts: 200, delays: [1], clock: { now: () => now, sleep: wait } });
    while (trial.answer === undefined) {
      const caller = new AbortController();
      trial.caller = caller;
      // A caller that was cancelled, or whose reply was cut in its body, calls again with its key.
      trial.answer = await this.#post(send, caller.signal).catch((error) => assert.ok(trial.struck.length > 0, error));
    }
    trial.faults = [];
    for (let polls = 0; this.#running().length > 0; polls++) {
      assert.ok(polls < 50_000, `a request of schedule ${seed} never ended`);
      await sleep(5);
    }
    await this.starting;
    this.back.cutAfter = 0;
    const [record] = await this.db.sql("SELECT lease_until FROM ritenta_idempotency WHERE key = ?", trial.key);
    return { ...trial, inside: await this.db.charges(trial.key), isDone: record?.lease_until === null };
  }
}

/** Holds a trial to what docs/idempotency.md promises. */
function judge(schedule, { answer, effects, inside, isDone, struck, hidesEffect }) {
  const story = JSON.stringify({ schedule, answer, struck, inside, effects: effects.map(({ worker, ...run }) => run) });
  const isPaid = answer === "201 paid";
  assert.ok(inside <= 1 && (!isPaid || inside === Number(schedule.transaction)), `in the database: ${story}`);
  assert.ok(effects.length >= Number(isPaid), `paid with no charge: ${story}`);
  // The work's own answer, even a failure, says what became of it.
  assert.ok(!hidesEffect || answer.endsWith("relayed"), `the report hides an effect: ${story}`);
  if (schedule.isRepeatable) {
    assert.ok(isPaid && isDone, `not done: ${story}`);
    const later = effects.toSorted((one, other) => one.order - other.order).slice(1);
    assert.ok(
      later.every((run) => run.rerun),
      `repeated with no word of it: ${story}`,
    );
  } else {
    assert.ok(effects.length <= 1, `repeated: ${story}`);
    const isRecorded = isDone && (isPaid || answer.endsWith("relayed"));
    assert.ok(isRecorded || answer.includes("idempotency_outcome_unknown"), `no answer: ${story}`);
  }
}

const TERMS = { "on default settings repeat no effect": false, "of repeatable work all end done": true };

for (const [language, command] of Object.entries(WORKERS)) {
  for (const [promise, isRepeatable] of Object.entries(TERMS)) {
    test(`${COUNT} schedules of faults ${promise}, in ${language}`, async (t) => {
      const [db, lanes, tally] = [
        await startDatabase("PostgreSQL"),
        Array.from({ length: LANES }, () => new Lane()),
        {},
      ];
      const count = (name) => {
        tally[name] = (tally[name] ?? 0) + 1;
      };
      t.after(() => Promise.all([...lanes.map((lane) => lane.close()), db.stop()]));
      await runOnce(db.store, "makes the table", () => {});
      let next = 0;
      const drive = async (lane) => {
        await lane.open(t, db, command);
        for (let seed = next++; seed < COUNT; seed = next++) {
          const schedule = scheduleOf(seed, isRepeatable);
          const trial = await lane.run(schedule);
          judge(schedule, trial);
          for (const name of [...trial.struck, `answered ${trial.answer.slice(0, 3)}`]) count(name);
          for (const _ of trial.effects.slice(1)) count("reruns");
        }
      };
      const stopAll = (error) => {
        next = COUNT;
        return error;
      };
      for (const error of await Promise.all(lanes.map((lane) => drive(lane).catch(stopAll)))) assert.ifError(error);
      t.diagnostic(JSON.stringify(tally));
      for (const name of [...FAULTS, ...Object.keys(ENDINGS)]) assert.ok(tally[name] > 0, `no schedule had "${name}"`);
    });
  }
}
