// An SDK that retries above `createFetch`. The rules are in core/src/classify/sdk.rs.

import type { Ending } from "../base/ending.js";
import { withBody } from "../base/peek.js";
import { RetryError } from "../errors.js";
import { endingOf, noteEnding } from "../telemetry/report.js";
import { httpPart } from "../wasm/http.js";
import { constants } from "../wasm/instance.js";
import type { Outgoing } from "./outgoing.js";

/** The numbers of the core's `Sender`. */
const [PLAIN, FIRST, AGAIN] = [0, 1, 2];

/** A request that was given up on. */
interface Stopped {
  readonly until: number;
  /** The name of the core's `LaterTries`. */
  readonly laterTries: string;
  readonly ending: Ending;
  /** What it threw, unless it ended with a response. */
  readonly error: unknown;
}

export class SdkTries {
  /** Oldest first. */
  readonly #stopped = new Map<string, Stopped>();

  /** Makes the call, and tells it whether the request is a later try of an SDK. */
  async send(request: Outgoing, isOneOff: boolean, call: (isAgain: boolean) => Promise<Response>): Promise<Response> {
    const wasm = httpPart();
    const [count, agent] = [request.header("x-stainless-retry-count"), request.header("user-agent")];
    const sender = count || agent ? wasm.sender_of(count, agent, request.url) : PLAIN;
    if (sender === PLAIN) return call(false);

    this.#forgetOld();
    const earlier = this.#stopped.size > 0 && sender !== FIRST ? this.#stopped.get(request.summary()) : undefined;
    if (earlier && wasm.stops_try(earlier.laterTries, sender)) throw earlier.error ?? notSentAgain(earlier.ending);
    const remember = (ending: Ending, error: unknown): boolean => {
      const isGuarded = (isOneOff || request.addsKey) && ending.hazard !== undefined;
      const laterTries = wasm.later_tries(`${ending.report.reason}`, isGuarded);
      if (laterTries === undefined || (earlier && !isGuarded)) return false;
      this.#stopped.delete(request.summary());
      this.#stopped.set(request.summary(), {
        until: performance.now() + constants().sdkMemory,
        laterTries,
        ending,
        error,
      });
      return wasm.stops_try(laterTries, AGAIN);
    };

    let response: Response;
    try {
      response = await call(sender === AGAIN || earlier !== undefined);
    } catch (error) {
      const ending = endingOf(error);
      if (ending) remember(ending, error);
      throw error;
    }
    const ending = endingOf(response);
    if (earlier && !ending) this.#stopped.delete(request.summary());
    return ending && remember(ending, undefined) && !response.ok ? markedFinal(response, ending) : response;
  }

  #forgetOld(): void {
    for (const [summary, { until }] of this.#stopped) {
      if (until > performance.now()) break;
      this.#stopped.delete(summary);
    }
  }
}

/** The second header tells an outer run of ours that the first is not the server's. */
function markedFinal(response: Response, ending: Ending): Response {
  const told = withBody(response, response.body);
  told.headers.set("x-should-retry", "false");
  told.headers.set("ritenta-stopped", `${ending.report.reason}`);
  for (const holder of [told, told.headers]) noteEnding(holder, ending);
  return told;
}

/** For an SDK that tries again in spite of those headers. */
function notSentAgain(ending: Ending): RetryError {
  const { reason = "unsafe" } = ending.report;
  const error = new RetryError(reason, `this request has just stopped (${reason}), so it was not sent again`);
  noteEnding(error, ending);
  return error;
}
