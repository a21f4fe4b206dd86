// An SDK that retries above `createFetch`. The rules are in core/src/classify/sdk.rs.

import { withBody } from "../base/peek.js";
import { endingOf, noteEnding, reportOf } from "../telemetry/report.js";
import { core } from "../wasm/instance.js";
import type { Outgoing } from "./outgoing.js";

/** The numbers of the core's `Sender`. */
const [PLAIN, FIRST, AGAIN] = [0, 1, 2];
const MAX_REMEMBERED = 64;

/** A request that was given up on. `final` holds its error, if the SDK's later tries must not be sent. */
interface Stopped {
  readonly until: number;
  readonly final: { error: unknown } | undefined;
}

export class SdkTries {
  readonly #stopped = new Map<string, Stopped>();

  /** Makes the call, and tells it whether the request is a later try of an SDK. */
  async send(request: Outgoing, call: (isAgain: boolean) => Promise<Response>): Promise<Response> {
    const { wasm } = core();
    const [count, agent] = [request.header("x-stainless-retry-count"), request.header("user-agent")];
    const sender = count || agent ? wasm.sender_of(count, agent, request.url) : PLAIN;
    if (sender === PLAIN) return call(false);

    const found = this.#stopped.size > 0 && sender !== FIRST ? this.#stopped.get(request.summary()) : undefined;
    const earlier = found && found.until > performance.now() ? found : undefined;
    if (sender === AGAIN && earlier?.final) throw earlier.final.error;
    let response: Response;
    try {
      response = await call(sender === AGAIN || earlier !== undefined);
    } catch (error) {
      if (!earlier) this.#remember(request, error, { error });
      throw error;
    }
    const ending = endingOf(response);
    if (earlier && !ending) this.#stopped.delete(request.summary());
    if (!ending || earlier || !this.#remember(request, response, undefined)) return response;

    // The second header tells an outer run of ours that the first is not the server's.
    const told = withBody(response, response.body);
    told.headers.set("x-should-retry", "false");
    told.headers.set("ritenta-stopped", `${ending.report.reason}`);
    for (const holder of [told, told.headers]) noteEnding(holder, ending);
    return told;
  }

  /** Says whether the stop is final. */
  #remember(request: Outgoing, outcome: unknown, final: Stopped["final"]): boolean {
    const reason = reportOf(outcome)?.reason;
    if (reason === undefined || reason === "cancelled" || reason === "permanent") return false;
    const isFinal = core().wasm.is_final_for_sdk(reason);
    const [oldest] = this.#stopped.keys();
    if (this.#stopped.size >= MAX_REMEMBERED) this.#stopped.delete(oldest as string);
    this.#stopped.set(request.summary(), {
      until: performance.now() + core().sdkMemory,
      final: isFinal ? final : undefined,
    });
    return isFinal;
  }
}
