// The body of a response: reading as much of it as belongs to the attempt, and passing the rest on within its limits.

import { close, joined, withBody } from "../base/peek.js";
import type { Delivery } from "../call/delivery.js";
import { endedEarly, reportedError } from "../stream/retry-stream.js";
import { type Core, core } from "../wasm/instance.js";
import { Cell } from "../wasm/register.js";

export class Incoming {
  /** It is set before the caller gets the response. */
  delivery!: Delivery;
  /** The error that a body of a good status holds, if it holds nothing else. */
  onlyError: string | undefined;
  /** It is kept until the body is read, since undici closes the unread body of a response that is collected. */
  readonly #response: Response;
  #reader: ReadableStreamDefaultReader<Uint8Array> | undefined;
  /** Without one, the bytes are passed on unseen. */
  #scanner: Cell | undefined;
  /** What has been read and not passed on. */
  #pending: Uint8Array[] = [];
  #failure: { error: unknown } | undefined;
  #isOver = false;

  constructor(response: Response) {
    this.#response = response;
  }

  /** The name of the core's `Handover`. */
  get handover(): string {
    if (this.#scanner) return this.#loaded().scanner_handover();
    const { headers } = this.#response;
    return core().wasm.handover_at_headers(headers.get("content-type") ?? "", headers.has("content-length"));
  }

  /** Waits for a stream's first content, or for the whole of any other body. */
  async awaitContent(checkEnd: boolean): Promise<void> {
    const { headers } = this.#response;
    this.#scanner = new Cell();
    const [hasLength, isEncoded] = [headers.has("content-length"), headers.has("content-encoding")];
    this.#loaded().scanner_reset(headers.get("content-type") ?? "", hasLength, isEncoded, checkEnd);
    for (let isCommitted = false; !isCommitted; ) {
      const isBroken = await this.#fill();
      isCommitted = !isBroken && this.#loaded().scanner_is_committed();
      if (isCommitted || !this.#failure) continue;
      this.close();
      if (!isBroken && this.handover === "body") this.onlyError = this.#loaded().scanner_error_body();
      if (this.onlyError === undefined) throw this.#failure.error;
      this.#failure = undefined;
      return;
    }
  }

  /** The response that the caller will read. */
  shown(): Response {
    if (this.#isOver && this.handover === "body") return withBody(this.#response, joined(this.#pending.splice(0)));
    // With no buffer of its own, the stream reads only when its consumer does, so backpressure reaches the socket.
    const source = { pull: (out: ReadableStreamDefaultController) => this.#pull(out), cancel: () => this.#leave() };
    return withBody(this.#response, new ReadableStream<Uint8Array>(source, { highWaterMark: 0 }));
  }

  close(): void {
    close(this.#reader ?? this.#response.body);
  }

  async #leave(): Promise<void> {
    this.#isOver = true;
    this.#pending = [];
    await this.delivery.end(false);
  }

  async #pull(out: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    const { delivery } = this;
    for (;;) {
      const ready = this.#takeReady();
      if (ready.length > 0) return out.enqueue(ready);
      if (this.#failure) return delivery.fail(this.#failure.error);
      if (this.#isOver) return delivery.end(true).then(() => out.close());
      if (delivery.total !== undefined && this.#scanner && this.handover === "content") delivery.total = undefined;
      await delivery.read(() => this.#fill());
    }
  }

  /** The whole events that have come. */
  #takeReady(): Uint8Array {
    const [first = new Uint8Array()] = this.#pending;
    const bytes = this.#pending.length > 1 ? joined(this.#pending) : first;
    const end = Math.max(0, bytes.length - (this.#scanner ? this.#loaded().scanner_held() : 0));
    this.#pending = end < bytes.length ? [bytes.subarray(end)] : [];
    return bytes.subarray(0, end);
  }

  /** Reads once, and says whether the connection broke. */
  async #fill(): Promise<boolean> {
    this.#reader ??= (this.#response.body as ReadableStream<Uint8Array>).getReader();
    const chunk = await this.#reader.read().catch((error) => {
      this.#failure = { error };
    });
    if (chunk?.value) this.#pending.push(chunk.value);
    else this.#isOver = true;
    if (this.#scanner && this.#loaded().scanner_feed(chunk?.value)) {
      // An error event says more than the broken connection that follows it.
      const body = this.#loaded().scanner_error_body();
      this.#failure = body === undefined ? (this.#failure ?? { error: endedEarly() }) : { error: reportedError(body) };
    }
    return chunk === undefined;
  }

  #loaded(): Core["wasm"] {
    core().scanner.load(this.#scanner as Cell);
    return core().wasm;
  }
}
