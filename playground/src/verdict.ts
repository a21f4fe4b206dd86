// What a policy does about a pasted exchange, in words. The library is given the exchange, and is watched.

import { classifyReply, createFetch, type Kind, type Policy, type Reason, type RetryEvent, retry } from "ritenta";
import { duration } from "./durations.js";
import { readTranscript, type Transcript } from "./transcript.js";

const KINDS: Record<Kind, string> = {
  refused: "the request had no effect",
  throttled: "a rate limit turned the request away",
  unknown: "the request may have taken effect",
  quota: "an allowance is spent",
  permanent: "the same request would fail again",
};

const REASONS: Partial<Record<Reason, string>> = {
  permanent: "waiting would not help",
  quota: "a short wait would not help",
  unsafe: "sending it again could repeat its effect",
  attempts: "the policy allows no second attempt",
  "retry-after": "that is longer than maxRetryAfter",
  deadline: "the wait would pass the deadline",
  expired: "the wait would outlast keyLifetime",
  interrupted: "some of the answer has already been passed on",
};

function responseFor({ status, headers, body, redirected }: Transcript): Response {
  // A header holds only Latin-1, and these statuses have no body.
  const init = { status, headers: headers.filter(([, value]) => /^[\t -\xff]*$/.test(value)) };
  const response = new Response([204, 205, 304].includes(status) ? null : body, init);
  return Object.defineProperty(response, "redirected", { value: redirected });
}

/** A live reply has a date, from which the end of a daily quota is worked out. A paste without one is taken as new. */
function dated(transcript: Transcript): Transcript {
  if (transcript.headers.some(([name]) => name.toLowerCase() === "date")) return transcript;
  return { ...transcript, headers: [...transcript.headers, ["date", new Date().toUTCString()]] };
}

/** The first retry or give-up of a call that meets this exchange, or `undefined` if the call succeeds. */
async function firstEvent(
  policy: Policy,
  transcript: Transcript,
  idempotent: boolean,
): Promise<RetryEvent | undefined> {
  const caller = new AbortController();
  let first: RetryEvent | undefined;
  const hear = (event: RetryEvent): void => {
    first ??= event;
    caller.abort();
  };
  const clock = { now: () => 0, sleep: async () => {} };
  const options = { policy, idempotent, seed: 0, clock, signal: caller.signal, onRetry: hear, onGiveUp: hear };
  const send = createFetch({ ...options, waitFor: "content", fetch: async () => responseFor(transcript) });
  const call = transcript.status
    ? send("https://example.invalid/", { method: "POST" }).then((response) => response.text())
    : retry(() => Promise.reject(new Error()), { ...options, on: () => classifyReply(transcript) });
  await Promise.allSettled([call]);
  return first;
}

function explain({ kind = "unknown", retryAfter, reason, wait = 0, waitSource }: RetryEvent): string[] {
  const why = waitSource === "server" ? "the server's wait and a little jitter" : "the policy's backoff";
  return [
    `The failure is “${kind}”: ${KINDS[kind]}.`,
    ...(retryAfter === undefined
      ? []
      : [
          kind === "quota"
            ? `It resets ${duration(retryAfter)} after the reply.`
            : `The server asks for ${duration(retryAfter)}.`,
        ]),
    reason
      ? `Ritenta stops with “${reason}”: ${REASONS[reason]}.`
      : `Ritenta tries again after ${duration(wait)}: ${why}.`,
  ];
}

const NO_STATUS = 'There is no status here. Start with a line such as "HTTP/1.1 503", or paste a whole JSON error.';
const UNKNOWN_JSON =
  'This JSON has no status, and no error that Ritenta knows. Put its status before it, as in "HTTP/1.1 503".';
const NEEDS_CONTENT =
  'The error is inside a success, so this holds only if you give createFetch waitFor: "content", or use retryStream or retryModel. Otherwise the reply goes to the caller.';

export async function verdict(policy: Policy, text: string, idempotent: boolean): Promise<string> {
  const transcript = dated(readTranscript(text));
  const { status, body, redirected, notes, unread } = transcript;
  if (unread.length > 0)
    return [...unread, "That part may change what Ritenta does, so there is no verdict."].join(" ");
  if (status < 200 && (status > 0 || !classifyReply(transcript))) {
    return [...notes, status === 0 && /^[{[]/.test(body) ? UNKNOWN_JSON : NO_STATUS].join(" ");
  }
  const event = await firstEvent(policy, transcript, idempotent);
  if (!event) return [...notes, `Status ${status} is no failure, so the reply goes to the caller.`].join(" ");
  const redirect = redirected ? ["A redirect came first, so a server had already accepted the request."] : [];
  return [...notes, ...redirect, ...explain(event), ...(status > 0 && status < 400 ? [NEEDS_CONTENT] : [])].join(" ");
}
