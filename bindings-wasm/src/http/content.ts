// An event stream under `waitFor: "content"`: reading it up to its first content, and passing the rest on.

import type { Lifeline } from "../call/adapter.js";
import { foundAs } from "../classify/classify.js";
import { StreamError } from "../errors.js";
import { endedEarly } from "../stream/retry-stream.js";
import { type Core, core } from "../wasm/instance.js";
import { Cell } from "../wasm/register.js";
import { close, joined, showAsFetched } from "./peek.js";

export class EventStream {
  lifeline: Lifeline | undefined;
  readonly #reader: ReadableStreamDefaultReader<Uint8Array>;
  readonly #scanner = new Cell();
  /** What has been read and not passed on. */
  #pending: Uint8Array[] = [];
  #failure: { error: unknown } | undefined;
  #isOver = false;

  constructor(body: ReadableStream<Uint8Array>) {
    this.#reader = body.getReader();
    this.#loaded().scanner_reset();
  }

  /** Waits for the first content, and gives the response that the caller will read. */
  async begin(response: Response): Promise<Response> {
    while (!this.#loaded().scanner_is_committed()) {
      if (this.#failure) {
        this.close();
        throw this.#failure.error;
      }
      await this.#fill();
    }
    // With no buffer of its own, the stream reads only when its consumer does, so backpressure reaches the socket.
    const body = new ReadableStream<Uint8Array>(
      { pull: (out) => this.#pull(out), cancel: () => this.#leave() },
      { highWaterMark: 0 },
    );
    const { url, redirected, type } = response;
    return showAsFetched(new Response(body, response), { url, redirected, type });
  }

  close(): void {
    close(this.#reader);
  }

  async #leave(): Promise<void> {
    this.#isOver = true;
    this.#pending = [];
    await this.lifeline?.end(false);
  }

  async #pull(out: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    const lifeline = this.lifeline as Lifeline;
    for (;;) {
      const ready = this.#takeReady();
      if (ready.length > 0) return out.enqueue(ready);
      if (this.#failure) return lifeline.fail(this.#failure.error);
      if (this.#isOver) return lifeline.end(true).then(() => out.close());
      await lifeline.read(() => this.#fill());
    }
  }

  /** The whole events that have come. */
  #takeReady(): Uint8Array {
    const [first = new Uint8Array()] = this.#pending;
    const bytes = this.#pending.length > 1 ? joined(this.#pending) : first;
    const end = Math.max(0, bytes.length - this.#loaded().scanner_held());
    this.#pending = end < bytes.length ? [bytes.subarray(end)] : [];
    return bytes.subarray(0, end);
  }

  async #fill(): Promise<void> {
    let broken: { error: unknown } | undefined;
    const chunk = await this.#reader.read().catch((error) => {
      broken = { error };
    });
    if (chunk?.value) this.#pending.push(chunk.value);
    else this.#isOver = true;
    const failed = chunk?.value ? this.#loaded().scanner_feed(chunk.value) : this.#loaded().scanner_finish();
    if (!failed) {
      this.#failure = broken;
      return;
    }
    // An error event says more than the broken connection that follows it.
    const [found, body] = this.#loaded().scanner_failure(Date.now());
    if (body !== undefined)
      this.#failure = { error: foundAs(new StreamError("The stream reported an error", body), found) };
    else this.#failure = broken ?? { error: endedEarly() };
  }

  #loaded(): Core["wasm"] {
    core().scanner.load(this.#scanner);
    return core().wasm;
  }
}
