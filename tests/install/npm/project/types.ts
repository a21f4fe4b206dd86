import { createFetch, Policy, type Report, reportOf, retry, transient } from "ritenta";
import { once, sqliteStore } from "ritenta/idempotency";
import { withTelemetry } from "ritenta/opentelemetry";
import { withVirtualClock } from "ritenta/testing";

const policy = new Policy({ delays: ["30s", 500] });

export const plain: Promise<number> = retry(async ({ attempt }) => attempt, { policy, on: transient });
export const polled: Promise<string> = retry(() => "done", { until: (text) => text.length > 0 });
export const fallen: Promise<number | null> = retry(() => 1, { fallback: () => null });
export const watched: Promise<number> = retry(() => 1, withTelemetry({ name: "job", jitter: "full" }));
export const dropIn: typeof fetch = createFetch(withTelemetry({ backoff: "linear", logger: console }));
export const report: Report | undefined = reportOf(new Error());
export const waits: Promise<number[]> = withVirtualClock((clock) => clock.waits);
export const stored: Promise<number> = once(sqliteStore("keys.db"), "key", () => 1);

// @ts-expect-error A fallback widens the result.
export const narrow: Promise<number> = retry(() => 1, { fallback: () => null });
// @ts-expect-error No such option.
retry(() => 1, { retries: 3 });
// @ts-expect-error A step has a delay only once it is known to be a wait.
policy.start().next().delay;
