// What the page says of each retry, wait and stop. None of it quotes the upstream.
import { APICallError, type FinishReason, LoadAPIKeyError } from "ai";
import { classifyError, type RetryEvent, reportOf } from "ritenta";

function span(milliseconds: number): string {
  const seconds = Math.ceil(milliseconds / 1000);
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.ceil(seconds / 60)} minutes` : `about ${Math.round(seconds / 3600)} hours`;
}

export function wordsForRetry({ target, kind, wait }: RetryEvent): string {
  const failure = kind === "quota" ? "has spent its quota" : kind === "throttled" ? "is over its limit" : "failed";
  return `${target} ${failure}.${wait ? ` Waiting ${span(wait)} to try again.` : ""}`;
}

export function wordsForWait({ wait, waitSource }: RetryEvent): string {
  const cause = waitSource === "pacer" ? "for a turn under the rate limit" : "for a model to come back";
  return `Waiting ${wait ? `${span(wait)} ` : ""}${cause}.`;
}

export const WORDS_FOR_FINISH: Partial<Record<FinishReason, string>> = {
  "content-filter": "Gemini's filter blocked this. Try asking in other words.",
  length: "The answer reached its length limit, so its end is missing.",
};

function whyRefused(error: unknown): string {
  if (classifyError(error)?.failover) return "The question is too long for every model. Try a shorter one.";
  if (LoadAPIKeyError.isInstance(error)) return "The app has no key. Set GEMINI_API_KEY, and start it again.";
  const isAboutQuestion =
    APICallError.isInstance(error) && error.statusCode === 400 && !error.responseBody?.includes("API_KEY");
  if (isAboutQuestion) return "Gemini refused this question. Try asking in other words.";
  return "Gemini refused the app's key or its models. Asking again will not help until GEMINI_API_KEY is put right.";
}

export function wordsForStop(error: unknown): string {
  const report = reportOf(error);
  if (report === undefined) return "Something went wrong in the app.";
  const { reason, kind, limit, retryAfter } = report;
  if (reason === "interrupted") return "The answer broke off before its end. You can ask again now.";
  if (reason === "permanent") return whyRefused(error);
  const advice = retryAfter ? `Try again in ${span(retryAfter)}.` : "Try again later.";
  if (reason === "quota") return `The quota of every model is spent. ${advice}`;
  if (kind === "throttled" || limit !== undefined) return `The rate limit has been reached. ${advice}`;
  return `No model could answer in time. ${advice}`;
}
