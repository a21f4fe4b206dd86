// The errors that Ritenta makes for what goes wrong inside an answer. The rules are in core/src/stream/errors.rs.

import { examine, foundAs } from "../classify/classify.js";
import { type Finding, takeFinding, unanswered, withFinding } from "../classify/finding.js";
import { StreamError } from "../errors.js";
import { streamsPart } from "../wasm/streams.js";

/** What an event that reports a failure amounts to, given as JSON. */
export function reportedFailure(event: string): Finding {
  streamsPart().wasm.reported_failure(event, Date.now());
  return takeFinding();
}

export function reportedError(body: string): StreamError {
  const error = new StreamError(`The stream reported an error: ${streamsPart().wasm.message_of(body)}`, body);
  return foundAs(error, reportedFailure(body));
}

export const endedEarly = (): StreamError =>
  foundAs(new StreamError("The stream ended before its closing event"), unanswered());

/** The AI SDK yields the error itself, or a plain object with a status and `data`. Other SDKs yield what the server said. */
export function errorIn(item: unknown): object {
  const { error } = item as { error?: unknown };
  if (error instanceof Error) return error;
  const made = reportedError(JSON.stringify(item));
  const { statusCode, data } = (error ?? {}) as { statusCode?: unknown; data?: unknown };
  if (typeof statusCode !== "number" || statusCode < 400 || data === undefined) return made;
  return foundAs(made, examine({ statusCode, data, headers: { "content-type": "text/event-stream" } }).found);
}

/** Keeps an error that a stream threw from being retried, if it says only that a chunk did not parse. */
export function noteIfUnreadable(error: unknown): void {
  withFinding(examine(error).found);
  if (streamsPart().wasm.unreadable()) foundAs(error as object, takeFinding());
}

/** The error that stands for a slip in a model's whole answer, if it has one. */
export function slipIn(answer: object, hasBadJson: boolean): StreamError | undefined {
  if (!streamsPart().wasm.slip_in_answer(answer, hasBadJson)) return undefined;
  return foundAs(new StreamError("The model's answer is malformed"), takeFinding());
}
