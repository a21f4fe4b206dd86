import { examine, type Found } from "../classify/classify.js";
import { findEnding } from "../telemetry/report.js";
import { core } from "../wasm/instance.js";

/** What the core needs to know of a stopped run, and what its last error shows. */
function stopOf(errorOrResponse: unknown): [stop: object, found: Found] {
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
  return [stop, found];
}

/**
 * What a route answers its own client once a run has stopped: 429, 502, 503 or 504, or 500 for a bug of its own, with `Retry-After` where the
 * time to come back is known. It says 429 or 503 only if the call was idempotent or certainly had no effect.
 * Nothing of the upstream's body or of the error's message is in it.
 */
export function toResponse(errorOrResponse: unknown): Response {
  const [status, title, seconds] = core().wasm.answer_for(...stopOf(errorOrResponse));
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
  return core().wasm.advice_for(...stopOf(errorOrResponse));
}
