// Seeded nestings of runs around POSTs, against a service that honours keys and counts effects.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { createFetch, Hedger, Pacer, reportOf, retry, retryStream, Targets } from "ritenta";
import { redisFleet } from "ritenta/redis";
import { eventually } from "../operations.mjs";
import { Dice, seeds } from "../seeded.mjs";
import { inParallel, startService } from "../services.mjs";

const server = await startService("redis");
const redis = new Redis(server.url);
after(async () => {
  redis.disconnect();
  await server.stop();
});

/** No call waits in real time for a benched target. */
const QUICK = { initialDelay: 2, maxDelay: 4, maxRetryAfter: 50 };
const MOST_FAULTS = 3;

class Service {
  effects = new Map();
  answers = new Map();
  faults = [];
  log = [];
  open = 0;
  mostOpen = 0;
  hasOnlyRefused = true;

  constructor(dice) {
    this.dice = dice;
    this.refusesAll = dice.chance(0.1);
  }

  async hold(signal) {
    signal?.throwIfAborted();
    this.mostOpen = Math.max(this.mostOpen, ++this.open);
    // A connection that its caller has closed no longer counts, from that very moment.
    await new Promise((resolve, reject) => {
      const end = (settle) => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", abort);
        this.open--;
        settle();
      };
      const abort = () => end(() => reject(signal.reason));
      const timer = setTimeout(end, this.dice.between(0, 6), resolve);
      signal?.addEventListener("abort", abort);
    });
  }

  async serve(item, { headers, signal }) {
    const fails = this.faults.length < MOST_FAULTS && this.dice.chance(0.3);
    const fault = this.refusesAll ? "refused" : fails && this.dice.pick(["refused", "dropped", "lost"]);
    if (fault) this.faults.push(fault);
    this.hasOnlyRefused &&= fault === "refused";
    const key = new Headers(headers).get("idempotency-key") ?? Symbol();
    this.log.push(`${item.id} ${item.shape} ${key.slice?.(0, 3)} ${fault || "ok"}`);
    if ((!fault || fault === "lost") && !this.answers.has(key) && !signal?.aborted) {
      this.answers.set(key, item.id);
      this.effects.set(item.id, (this.effects.get(item.id) ?? 0) + 1);
    }
    await this.hold(signal);
    if (fault === "refused") return new Response(null, { status: 529 });
    if (fault) throw Object.assign(new Error("reset"), { code: "ECONNRESET" });
    return new Response(null, { headers: { answer: this.answers.get(key) } });
  }
}

class Nesting {
  items = [];
  done = new Set();
  wrongAnswers = [];
  branches = [];
  /** Whether a call may rightly stop: its requests cannot all be sent again, or time or its caller may end it. */
  mayStop = false;
  /** Whether attempts or branches can run side by side, or be cut short. */
  overlaps = false;

  constructor(seed) {
    const dice = new Dice(seed);
    Object.assign(this, { dice, service: new Service(dice), concurrency: dice.between(1, 3), tick: 0 });
    const fleet = dice.chance(0.1) ? redisFleet(redis, `nesting-${seed}`, { timeout: "60s" }) : undefined;
    this.pacer = new Pacer({ concurrency: this.concurrency, fleet });
    this.keys = dice.pick(["generated", "generated", "own", "none"]);
    this.resumes = this.keys === "none" || dice.chance(0.6);
    this.mayStop = this.keys === "none" || this.service.refusesAll;
    this.send = createFetch({
      ...QUICK,
      pacer: this.pacer,
      maxAttempts: dice.between(1, 2),
      idempotencyKey: this.keys === "generated",
      fetch: (_, init) => this.service.serve(this.items[init.item], init),
    });
    this.work = this.run(0);
  }

  run(depth) {
    const { dice } = this;
    const options = { ...QUICK, maxAttempts: MOST_FAULTS + 1, pacer: dice.chance(0.6) ? this.pacer : undefined };
    if (dice.chance(0.2)) options.targets = new Targets(["a", "b"]);
    if (dice.chance(0.15)) options.hedger = new Hedger({ after: dice.between(1, 10), ratio: 1 });
    if (dice.chance(0.15)) options.attemptTimeout = dice.between(3, 30);
    if (options.hedger || options.attemptTimeout) this.mayStop = this.overlaps = true;
    const work = this.part(depth + 1);
    return (signal) => retry((attempt) => work(attempt.signal), { ...options, signal });
  }

  part(depth) {
    const { dice } = this;
    const shape = depth > 3 ? "post" : dice.pick(["list", "list", "all", "run", "post", "stream"]);
    if (shape === "run") return this.run(depth);
    if (shape === "post") return this.post();
    if (shape === "stream") return this.stream();
    const parts = Array.from({ length: dice.between(2, 3) }, () => this.part(depth + 1));
    if (shape === "list") return inTurn(parts);
    this.overlaps = true;
    const branch = (part, signal) => {
      const running = sleep(dice.between(0, 8)).then(() => part(signal));
      this.branches.push(running);
      return running;
    };
    return (signal) => Promise.all(parts.map((part) => branch(part, signal)));
  }

  stream() {
    const { service, pacer } = this;
    this.hasStream = true;
    async function* open({ signal }) {
      yield "first";
      await service.hold(signal);
      yield "second";
    }
    return async (signal) => {
      for await (const _ of await retryStream(open, { pacer, signal, checkEnd: false }));
    };
  }

  post() {
    const form = this.dice.pick(["body", "header", "form", "twins", "stamped"]);
    const isAmbiguous = this.keys === "generated" && (form === "twins" || form === "stamped");
    this.mayStop ||= isAmbiguous;
    // A request that changes is new work each time, unless the list resumes past it or its key is its own.
    const shape = form === "stamped" && !this.resumes && this.keys !== "own" ? "body" : form;
    const content = this.items.length;
    const twins = Array.from({ length: shape === "twins" ? 2 : 1 }, () => {
      const item = { id: `${this.items.length}`, shape, content };
      this.items.push(item);
      return (signal) => this.pay(item, signal);
    });
    return inTurn(twins);
  }

  async pay({ id, shape, content }, signal) {
    if (this.resumes && this.done.has(id)) return;
    const headers = { traceparent: `${this.tick++}`, ...(this.keys === "own" && { "idempotency-key": id }) };
    let body = shape === "stamped" ? `${content} at ${this.tick}` : `${content}`;
    // Nothing can tell which of two equal requests a list resumes at, if an attempt may end between them.
    if (shape === "twins" && this.resumes && this.overlaps) body = id;
    if (shape === "header") [headers.authorization, body] = [id, "same"];
    if (shape === "form") {
      body = new FormData();
      body.append("file", new Blob([id]));
    }
    const response = await this.send("http://service.test/", { method: "POST", headers, body, signal, item: id });
    if (!response.ok) throw response;
    this.done.add(id);
    if (response.headers.get("answer") !== id) this.wrongAnswers.push(id);
  }

  async check() {
    const { dice, service, pacer } = this;
    const signal = dice.chance(0.15) ? AbortSignal.timeout(dice.between(1, 30)) : undefined;
    const failure = await this.work(signal).then(
      () => undefined,
      (error) => reportOf(error) ?? assert.fail(error),
    );
    // A branch that begins its request only after the call's end is not in the report.
    const hadEffect = service.effects.size > 0;
    for (let count = 0; count < this.branches.length; count++) await this.branches[count].catch(() => {});

    const counts = this.items.map(({ id }) => service.effects.get(id) ?? 0);
    assert.ok(Math.max(0, ...counts) <= 1, "an effect was repeated");
    assert.ok(failure || !counts.includes(0), "an effect was lost");
    assert.deepEqual(this.wrongAnswers, [], "an answer belongs to another request");
    assert.ok(service.mostOpen <= this.concurrency, "too many were in flight");
    // A branch's first request may come while another's is in doubt, and nothing proves that it is not that one.
    const lacksProof = this.keys === "generated" && this.overlaps && failure?.reason === "unsafe";
    assert.ok(!failure || this.mayStop || lacksProof || signal, `the work was not done: ${failure?.reason}`);
    if (failure && hadEffect) assert.equal(failure.mayHaveTakenEffect, true, "the report hides an effect");
    if (failure && service.hasOnlyRefused && !this.overlaps && !signal && service.mostOpen > 0 && !this.hasStream) {
      assert.equal(failure.mayHaveTakenEffect, false, "the report doubts a refusal");
    }
    await eventually(async () => {
      const { inFlight, waiting } = await pacer.snapshot();
      return inFlight + waiting === 0;
    });
    return failure ? "stopped" : "done";
  }
}

const inTurn = (parts) => async (signal) => {
  for (const part of parts) await part(signal);
};

test("no nesting repeats or loses an effect, exceeds concurrency, hangs, leaks or hides an effect", async () => {
  const all = seeds(400);
  const outcomes = await inParallel(all.length, 40, (index) => {
    const nesting = new Nesting(all[index]);
    const story = () => `${nesting.keys} keys, resumes: ${nesting.resumes}, sent: ${nesting.service.log.join(", ")}`;
    const hang = sleep(60_000, undefined, { ref: false }).then(() => assert.fail("it hangs"));
    return Promise.race([nesting.check(), hang]).catch(
      (error) => `seed ${all[index]}: ${error.message.split("\n")[0]} (${story()})`,
    );
  });
  const wrong = outcomes.filter((outcome) => outcome !== "done" && outcome !== "stopped");
  assert.equal(wrong.length, 0, `${wrong.length} seeds failed:\n${wrong.slice(0, 20).join("\n")}`);
  assert.ok(outcomes.filter((outcome) => outcome === "done").length > all.length / 2);
});
