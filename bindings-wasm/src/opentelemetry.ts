import { type Attributes, type MeterProvider, metrics, trace } from "@opentelemetry/api";
import type { Hooks, RetryEvent } from "./telemetry/events.js";

function createInstruments(provider: MeterProvider) {
  const meter = provider.getMeter("ritenta");
  return {
    attempts: meter.createCounter("ritenta.attempts", { unit: "{attempt}", description: "Calls made" }),
    waits: meter.createCounter("ritenta.waits", { unit: "{wait}", description: "Waits before an attempt" }),
    duration: meter.createHistogram("ritenta.wait.duration", {
      unit: "s",
      description: "The length of each wait",
      advice: { explicitBucketBoundaries: [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300] },
    }),
    stops: meter.createCounter("ritenta.stops", { unit: "{run}", description: "Runs that gave up" }),
  };
}

const known = new WeakMap<MeterProvider, ReturnType<typeof createInstruments>>();

/** Looked up for each event, since an SDK may register its provider after the options were made. */
function instruments(): ReturnType<typeof createInstruments> {
  const provider = metrics.getMeterProvider();
  const found = known.get(provider) ?? createInstruments(provider);
  known.set(provider, found);
  return found;
}

const defined = (attributes: Attributes): Attributes =>
  Object.fromEntries(Object.entries(attributes).filter(([, value]) => value !== undefined));

const seconds = (milliseconds: number | undefined): number | undefined => milliseconds && milliseconds / 1000;

/** The attributes of low cardinality, which metrics may have. */
const labels = (event: RetryEvent): Attributes =>
  defined({
    "ritenta.name": event.name,
    "ritenta.target": event.target,
    "ritenta.failure.kind": event.kind,
    "ritenta.wait.source": event.waitSource,
    "ritenta.limit": event.limit,
    "ritenta.stop.reason": event.reason,
  });

function addSpanEvent(name: string, event: RetryEvent): void {
  const details = defined({
    "ritenta.run_id": event.runId,
    "ritenta.attempt": event.attempt,
    "ritenta.wait.duration": seconds(event.wait),
    "ritenta.retry_after": seconds(event.retryAfter),
    "error.type": event.status?.toString() ?? event.errorType,
  });
  trace.getActiveSpan()?.addEvent(name, { ...labels(event), ...details });
}

/** Attempts are counted as their run ends, since a stop after a wait follows no new one. */
function countAttempts(event: RetryEvent, successes: number): void {
  for (const [outcome, count] of Object.entries({ success: successes, failure: event.attempt - successes })) {
    if (count > 0)
      instruments().attempts.add(count, defined({ "ritenta.name": event.name, "ritenta.outcome": outcome }));
  }
}

/**
 * The same options, with hooks that add events to the active span and count attempts, waits and stops.
 * Hooks that the options already have are still called.
 */
export function withTelemetry<const Options extends object = Hooks>(options?: Options & Hooks): Options & Hooks {
  const hooks: Hooks = {
    onRetry(event) {
      addSpanEvent("ritenta.retry", event);
      instruments().waits.add(1, labels(event));
      instruments().duration.record(seconds(event.wait) ?? 0, labels(event));
      return options?.onRetry?.(event);
    },
    onWait(event) {
      addSpanEvent("ritenta.wait", event);
      instruments().waits.add(1, labels(event));
      if (event.wait !== undefined) instruments().duration.record(seconds(event.wait) ?? 0, labels(event));
      return options?.onWait?.(event);
    },
    onGiveUp(event) {
      addSpanEvent("ritenta.give_up", event);
      countAttempts(event, 0);
      instruments().stops.add(1, labels(event));
      return options?.onGiveUp?.(event);
    },
    onSuccess(event) {
      countAttempts(event, 1);
      return options?.onSuccess?.(event);
    },
  };
  return { ...options, ...hooks } as Options & Hooks;
}
