// The contention model of AWS's backoff simulator. Each client reads a row's version and then writes with it. A
// write succeeds only if no other has come between. Each message takes |Normal(10, 2)| ms.

import { randomLcg, randomNormal } from "d3-random";
import type { Policy, Run } from "ritenta";
import TinyQueue from "tinyqueue";

export interface Herd {
  /** When each write reached the server, in milliseconds. */
  writes: number[];
  /** When the last client heard its last answer. */
  time: number;
  gaveUp: number;
}

/** What reaches the server. A write has the version that its client read. */
interface Message {
  at: number;
  run: Run;
  version?: number;
}

export function simulate(policy: Policy, clients: number, seed: number): Herd {
  const normal = randomNormal.source(randomLcg(seed))(10, 2);
  const leg = (): number => Math.abs(normal());
  const herd: Herd = { writes: [], time: 0, gaveUp: 0 };
  const messages = new TinyQueue<Message>([], (left, right) => left.at - right.at);

  function proceed(run: Run, start: number): void {
    let now = start;
    let step = run.next(now);
    while (step.action === "wait") {
      now += step.delay;
      step = run.next(now);
    }
    if (step.action === "attempt") messages.push({ at: now + leg(), run });
    if (step.action === "stop") herd.gaveUp += 1;
    herd.time = Math.max(herd.time, start);
  }

  for (let client = 0; client < clients; client++) proceed(policy.start({ seed: seed * clients + client }), 0);
  let version = 0;
  for (let message = messages.pop(); message; message = messages.pop()) {
    const { at, run } = message;
    if (message.version === undefined) {
      messages.push({ at: at + leg() + leg(), run, version });
      continue;
    }
    const [won, heard] = [message.version === version, at + leg()];
    if (won) version += 1;
    herd.writes.push(at);
    run.record(won ? "success" : { kind: "refused" }, heard);
    proceed(run, heard);
  }
  return herd;
}
