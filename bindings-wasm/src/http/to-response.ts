import { examine } from "../classify/classify.js";
import { withFinding } from "../classify/finding.js";
import { findEnding } from "../telemetry/report.js";
import { httpPart } from "../wasm/http.js";

/** What the core needs to know of a stopped run. What its last error shows is left in the register. */
function stopOf(errorOrResponse: unknown): object {
  const [ending, { found, status: upstream, chain }] = [findEnding(errorOrResponse), examine(errorOrResponse)];
  const report = ending?.report;
  const timedOut = chain.some((error) =>
    /Timeout/.test(`${(error as Error).name} ${(error as Error).constructor?.name}`),
  );
  const stop = {
    reason: report?.reason,
    kind: report?.kind,
    retryAfter: report?.retryAfter,
    limit: report?.limit,
    span: report?.span,
    attempts: report?.attempts,
    upstream,
    timedOut,
    forbidsRepeat: ending && ending.hazard !== undefined,
  };
  withFinding(found);
  return stop;
}

/**
 * What a route answers its own client once a run has stopped: 429, 502, 503 or 504, or 500 for a bug of its own, with `Retry-After` where the
 * time to come back is known. It says 429 or 503 only if the call was idempotent or certainly had no effect.
 * Nothing of the upstream's body or of the error's message is in it.
 */
export function toResponse(errorOrResponse: unknown): Response {
  const [status, title, seconds] = httpPart().answer_for(stopOf(errorOrResponse));
  const headers = {
    "content-type": "application/problem+json",
    ...(seconds !== undefined && { "retry-after": `${seconds}` }),
  };
  return new Response(JSON.stringify({ status, title }), { status, headers });
}

/**
 * What to tell your own user once a run has stopped, with when to come back where that is known. It fits the `onError`
 * of the AI SDK's `toUIMessageStreamResponse`. Nothing of the upstream's body or of the error's message is in it.
 */
export function toMessage(errorOrResponse: unknown): string {
  return httpPart().advice_for(stopOf(errorOrResponse));
}
