// What a policy does about a pasted reply, in words.

import { classifyReply, type Kind, type Policy, type Reason, type Reply } from "ritenta";
import { duration } from "./durations.js";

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
};

/** `curl -i` prints a head for each redirect and each 100 Continue. The last one counts. */
function parse(text: string): Reply {
  let reply: Reply = { status: 0, body: text.trim() };
  for (;;) {
    const head = /^HTTP\/\S+ +(\d{3})\b.*((?:\n.+)*)/.exec(reply.body as string);
    if (!head) return reply;
    const headers = [...(head[2] ?? "").matchAll(/^([^:\n]+):(.*)$/gm)];
    reply = {
      status: Number(head[1]),
      headers: headers.map(([, name = "", value = ""]) => [name, value] as const),
      body: head.input.slice(head[0].length).trim(),
    };
  }
}

export function verdict(policy: Policy, text: string, idempotent: boolean): string {
  const reply = parse(text);
  const failure = classifyReply(reply);
  if (!failure) {
    return reply.status
      ? `Status ${reply.status} is no failure, so the reply goes to the caller.`
      : 'There is no status here. Start with a line such as "HTTP/1.1 503", or paste a whole JSON error.';
  }
  const run = policy.start({ idempotent, seed: 0 });
  run.next(0);
  const step = run.record(failure, 0);
  const sentences = [`The failure is “${failure.kind}”: ${KINDS[failure.kind]}.`];
  if (failure.retryAfter !== undefined) sentences.push(`The server asks for ${duration(failure.retryAfter)}.`);
  if (step.action === "stop") sentences.push(`Ritenta stops with “${step.reason}”: ${REASONS[step.reason]}.`);
  if (step.action === "wait") {
    const why = step.source === "server" ? "the server's wait and a little jitter" : "the policy's backoff";
    sentences.push(`Ritenta tries again after ${duration(step.delay)}: ${why}.`);
  }
  return sentences.join(" ");
}
