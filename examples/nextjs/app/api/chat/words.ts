// What the page says of each retry, wait and stop. None of it quotes the upstream.
import { type FinishReason, LoadAPIKeyError } from "ai";
import { type RetryEvent, toMessage } from "ritenta";

function span(milliseconds: number): string {
  const seconds = Math.ceil(milliseconds / 1000);
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.ceil(seconds / 60)} minutes` : `about ${Math.round(seconds / 3600)} hours`;
}

export function wordsForRetry({ target, kind, wait }: RetryEvent): string {
  const failure = kind === "quota" ? "has spent its quota" : kind === "throttled" ? "is over its limit" : "failed";
  return `${target} ${failure}. ${wait ? `Waiting ${span(wait)} to try again.` : "Moving on to the next model."}`;
}

export function wordsForWait({ wait, waitSource }: RetryEvent): string {
  const cause = waitSource === "pacer" ? "for a turn under the rate limit" : "for a model to come back";
  return `Waiting ${wait ? `${span(wait)} ` : ""}${cause}.`;
}

export const WORDS_FOR_FINISH: Partial<Record<FinishReason, string>> = {
  "content-filter": "Gemini's filter blocked this. Try asking in other words.",
  length: "The answer reached its length limit, so its end is missing.",
};

export const WORDS_FOR_NO_TEXT = "The model gave an empty answer. Try asking again.";

export function wordsForStop(error: unknown): string {
  if (LoadAPIKeyError.isInstance(error)) return "The app has no key. Set GEMINI_API_KEY, and start it again.";
  return toMessage(error);
}
