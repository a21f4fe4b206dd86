// Runs tests/vectors/layers.json through `retry` and `createFetch`.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Breaker, createFetch, Hedger, Pacer, reportOf, retry } from "ritenta";
import { inVirtualTime } from "../virtual-time.mjs";

const SCENARIOS = JSON.parse(readFileSync(new URL("../../../tests/vectors/layers.json", import.meta.url), "utf8"));
const POLICY = { maxAttempts: 3, initialDelay: "1s", jitter: "none" };
const REPLIES = {
  ok: () => new Response(),
  refused: () => new Response(null, { status: 429 }),
  "declined-before": () => new Response(null, { status: 400, headers: { "idempotent-replayed": "true" } }),
  lost: () => Promise.reject(Object.assign(new Error("reset"), { code: "ECONNRESET" })),
};

class Stage {
  seen = { startsMs: {}, endings: {}, requests: [] };
  keys = [];
  detached = [];

  constructor(scenario, clock) {
    this.clock = clock;
    this.replies = [...(scenario.replies ?? [])];
    const { pacer, breaker, hedger } = scenario;
    this.objects = { pacer: new Pacer(pacer), breaker: new Breaker(breaker), hedger: new Hedger(hedger) };
  }

  async call({ name, uses = [], policy, idempotent, cost, attempts }) {
    this.seen.startsMs[name] ??= [];
    const starts = this.seen.startsMs[name];
    const work = () => this.steps(attempts[starts.push(Math.round(this.clock.now())) - 1] ?? attempts.at(-1));
    const objects = Object.fromEntries(uses.map((role) => [role, this.objects[role]]));
    const on = (error) => (error.kind ? { kind: error.kind } : undefined);
    const options = { ...POLICY, ...policy, ...objects, name, idempotent, cost, clock: this.clock };
    try {
      await retry(work, { ...options, on: [on, (error) => error.status !== 400] });
      this.seen.endings[name] = "succeeded";
    } catch (error) {
      const { reason, kind = null, mayHaveTakenEffect } = reportOf(error);
      this.seen.endings[name] = { reason, kind, mayHaveTakenEffect };
      throw error;
    }
  }

  async steps(steps) {
    for (const step of steps) {
      if (step.sleepMs) await this.clock.sleep(step.sleepMs);
      if (step.fail) throw Object.assign(new Error("scripted"), { kind: step.fail });
      if (step.call) await this.call(step.call).catch((error) => step.ignore || Promise.reject(error));
      if (step.all) await Promise.all(step.all.map((branch) => this.steps(branch)));
      if (step.detach) this.detached.push(this.steps(step.detach).catch(() => {}));
      if (step.post) await this.post(step.post);
    }
  }

  async post({ body: text, user, trace, key, form, stream }) {
    const serve = (_, { headers }) => {
      const sentKey = new Headers(headers).get("idempotency-key");
      if (!this.keys.includes(sentKey)) this.keys.push(sentKey);
      this.seen.requests.push(`${text} ${this.keys.indexOf(sentKey) + 1}`);
      return REPLIES[this.replies.shift() ?? "ok"]();
    };
    const given = Object.entries({ authorization: user, traceparent: trace, "idempotency-key": key });
    let body = stream ? new Blob([text]).stream() : text;
    if (form) {
      body = new FormData();
      body.append("file", new Blob([text]), "upload.txt");
    }
    const send = createFetch({ fetch: serve, idempotencyKey: true, maxAttempts: 1, clock: this.clock });
    const headers = Object.fromEntries(given.filter(([, value]) => value));
    const response = await send("http://service.test/", { method: "POST", headers, body });
    if (!response.ok) throw response;
  }
}

for (const scenario of SCENARIOS) {
  test(scenario.name, async (t) => {
    const seen = await inVirtualTime(t, async (clock) => {
      const stage = new Stage(scenario, clock);
      await Promise.allSettled(scenario.calls.map((call) => clock.sleep(call.atMs).then(() => stage.call(call))));
      await Promise.all(stage.detached);
      const { limits, inFlight } = await stage.objects.pacer.snapshot();
      assert.equal(inFlight, 0);
      return { ...stage.seen, used: Object.fromEntries(limits.map(({ name, used }) => [name, used])) };
    });
    for (const [field, expected] of Object.entries(scenario.expect)) {
      const picked = Object.fromEntries(Object.keys(expected).map((name) => [name, seen[field][name]]));
      assert.deepEqual(Array.isArray(expected) ? seen[field] : picked, expected, field);
    }
  });
}
