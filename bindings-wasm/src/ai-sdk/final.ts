// The SDK retries an error that says that it may. One with which a run has stopped has had all of its attempts.

/** AI SDK 7 guesses from the status or the message of a plain object, so the field is set even where it is absent. */
export function markFinal(error: unknown): void {
  if (typeof error !== "object" || error === null) return;
  if (error instanceof Error && !("isRetryable" in error)) return;
  Reflect.defineProperty(error, "isRetryable", { value: false, writable: true, configurable: true });
}

export function rethrowAsFinal(error: unknown): never {
  markFinal(error);
  throw error;
}
