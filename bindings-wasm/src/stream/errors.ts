// The errors that Ritenta makes for what goes wrong inside an answer. The rules are in core/src/stream/errors.rs.

import { examine, foundAs } from "../classify/classify.js";
import { StreamError } from "../errors.js";
import { core } from "../wasm/instance.js";

export function reportedError(body: string): StreamError {
  const { wasm } = core();
  const error = new StreamError(`The stream reported an error: ${wasm.message_of(body)}`, body);
  return foundAs(error, wasm.reported_failure(body, Date.now()));
}

export const endedEarly = (): StreamError =>
  foundAs(new StreamError("The stream ended before its closing event"), core().wasm.unanswered());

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
  const found = core().wasm.unreadable(examine(error).found);
  if (found) foundAs(error as object, found);
}

/** The error that stands for a slip in a model's whole answer, if it has one. */
export function slipIn(answer: object, hasBadJson: boolean): StreamError | undefined {
  const found = core().wasm.slip_in_answer(answer, hasBadJson);
  return found && foundAs(new StreamError("The model's answer is malformed"), found);
}
