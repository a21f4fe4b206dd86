import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { context, metrics, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { InMemoryMetricExporter, MeterProvider, PeriodicExportingMetricReader } from "@opentelemetry/sdk-metrics";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { createFetch, Pacer, retry } from "ritenta";
import { withTelemetry } from "ritenta/opentelemetry";
import { VirtualClock } from "ritenta/testing";
import { alwaysFailing, errorWith, failing, recordingLogger, rejection } from "../operations.mjs";

const linesOf = (logger) =>
  logger.records.map(({ level, line }) => `${level} ${line.replace(/run_id=[0-9a-f]{16}/, "run_id=ID")}`);

test("each retry, recovery and give-up is one line, and a first success only for a named run", async () => {
  const logger = recordingLogger();
  const options = { name: "purge", delays: ["30s"], logger, clock: new VirtualClock() };
  await retry(failing(errorWith({ status: 503 })), options);
  await rejection(
    retry(alwaysFailing(errorWith({ name: "ApiError", status: 429, headers: { "retry-after": "600" } })), options),
  );
  await retry(failing(), options);
  await retry(failing(), { logger });
  assert.deepEqual(linesOf(logger), [
    'warn ritenta event=retry name="purge" run_id=ID attempt=1 kind=unknown error_type=Error status=503 wait_ms=30000 wait_source=backoff elapsed_ms=0',
    'info ritenta event=recovery name="purge" run_id=ID attempt=2 elapsed_ms=30000',
    'error ritenta event=give-up name="purge" run_id=ID attempt=1 kind=throttled error_type=ApiError status=429 reason=retry-after retry_after_ms=600000 elapsed_ms=0',
    'info ritenta event=success name="purge" run_id=ID attempt=1 elapsed_ms=0',
  ]);
  const [retried, recovered, other] = logger.records.map(({ fields }) => fields);
  assert.deepEqual(recovered, {
    event: "recovery",
    name: "purge",
    run_id: retried.run_id,
    attempt: 2,
    elapsed_ms: 30_000,
  });
  assert.notEqual(other.run_id, retried.run_id);
});

test("a password reaches no log, and a name forges no line", async () => {
  const logger = recordingLogger();
  const error = Object.assign(new Error("hunter2"), { name: "login hunter2 failed" });
  const options = { initialDelay: 0, logger, name: 'a"\nritenta event=success\u2028%s' };
  await rejection(retry(alwaysFailing(error), options));
  await rejection(retry(alwaysFailing("hunter2"), options));
  const fetch = async () => new Response("hunter2", { status: 503 });
  await createFetch({ ...options, fetch })("http://127.0.0.1/?key=hunter2", { method: "PUT", body: "hunter2" });
  assert.equal(logger.records.length, 15);
  assert.doesNotMatch(JSON.stringify(logger.records), /hunter2/);
  for (const { line } of logger.records)
    assert.equal(JSON.parse(line.match(/^[^\n\u2028%]* name=(".*") run_id[^%]*$/)[1]), options.name);
});

test("the console gets the line alone", async (t) => {
  const warn = t.mock.method(console, "warn", () => {});
  t.mock.method(console, "info", () => {});
  await retry(failing(new Error("down")), { initialDelay: 0, logger: console });
  assert.deepEqual(
    warn.mock.calls.map((call) => call.arguments.length),
    [1],
  );
});

test("a hook or a logger that throws is reported, and the result is unchanged", async (t) => {
  const reported = t.mock.method(console, "error", () => {});
  const [bug, down, logger] = [new RangeError("in the hook"), new Error("down"), recordingLogger()];
  const thrower = () => {
    throw bug;
  };
  const hooks = {
    initialDelay: 0,
    maxAttempts: 2,
    onRetry: thrower,
    onSuccess: async () => thrower(),
    onGiveUp: thrower,
  };
  assert.equal(await retry(failing(down), { ...hooks, logger }), "ok");
  assert.equal(await rejection(retry(alwaysFailing(down), hooks)), down);
  assert.equal(
    await retry(failing(down), { initialDelay: 0, logger: { info: thrower, warn: thrower, error: thrower } }),
    "ok",
  );
  assert.deepEqual(
    reported.mock.calls.map((call) => call.arguments[1]),
    Array(6).fill(bug),
  );
  assert.ok(linesOf(logger).includes("error ritenta event=hook-error hook=onRetry error_type=RangeError"));
});

test("hooks get the error, and are awaited in order", async () => {
  const [order, error] = [[], new Error("down")];
  const note = (what) => async (event) => {
    await sleep(5);
    order.push([what, event.attempt, event.error]);
  };
  const operation = ({ attempt }) => order.push(["call", attempt]) && Promise.reject(error);
  await retry(operation, {
    delays: [0],
    onRetry: note("retry"),
    onGiveUp: note("give-up"),
    fallback: () => order.push(["fallback"]),
  });
  assert.deepEqual(order, [["call", 1], ["retry", 1, error], ["call", 2], ["give-up", 2, error], ["fallback"]]);
});

test("OpenTelemetry gets span events and counts, and the caller's hooks are kept", async () => {
  let ownHookCalls = 0;
  const options = withTelemetry({
    name: "purge",
    delays: ["2s"],
    clock: new VirtualClock(),
    onRetry: () => ownHookCalls++,
  });
  const [spans, points] = [new InMemorySpanExporter(), new InMemoryMetricExporter(1)];
  const meters = new MeterProvider({ readers: [new PeriodicExportingMetricReader({ exporter: points })] });
  metrics.setGlobalMeterProvider(meters);
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spans)] }));

  await trace.getTracer("test").startActiveSpan("job", async (span) => {
    await retry(failing(errorWith({ status: 503 })), options);
    await rejection(retry(alwaysFailing(new Error("secret")), options));
    span.end();
  });
  await meters.forceFlush();

  const { events } = spans.getFinishedSpans()[0];
  assert.deepEqual(
    events.map(({ name, attributes }) => [name, attributes["error.type"], attributes["ritenta.attempt"]]),
    [
      ["ritenta.retry", "503", 1],
      ["ritenta.retry", "Error", 1],
      ["ritenta.give_up", "Error", 2],
    ],
  );
  assert.doesNotMatch(JSON.stringify(events), /secret/);
  const found = () => points.getMetrics().at(-1).scopeMetrics[0].metrics;
  const values = (name, by) =>
    Object.fromEntries(
      found()
        .find(({ descriptor }) => descriptor.name === name)
        .dataPoints.map(({ attributes, value }) => [attributes[by], value.sum ?? value]),
    );
  assert.deepEqual(values("ritenta.attempts", "ritenta.outcome"), { success: 1, failure: 3 });
  assert.deepEqual(values("ritenta.waits", "ritenta.failure.kind"), { unknown: 2 });
  assert.deepEqual(values("ritenta.wait.duration", "ritenta.failure.kind"), { unknown: 4 });
  assert.deepEqual(values("ritenta.stops", "ritenta.stop.reason"), { attempts: 1 });
  assert.equal(ownHookCalls, 2);

  const paced = { ...options, pacer: new Pacer({ limits: { requests: "1/m" } }) };
  await Promise.all([retry(failing(), paced), retry(failing(), paced)]);
  await meters.forceFlush();
  assert.deepEqual(values("ritenta.waits", "ritenta.wait.source"), { backoff: 2, pacer: 1 });
  await meters.shutdown();
});
