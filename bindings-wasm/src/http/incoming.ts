// The body of a response: reading as much of it as belongs to the attempt, and passing the rest on within its limits.

import { close, joined, withBody } from "../base/peek.js";
import type { Delivery } from "../call/delivery.js";
import { endedEarly, reportedError } from "../stream/errors.js";
import { shareEnding } from "../telemetry/report.js";
import { httpPart } from "../wasm/http.js";
import { Cell } from "../wasm/register.js";
import { streamsPart } from "../wasm/streams.js";

export class Incoming {
  /** It is set before the caller gets the response. */
  delivery!: Delivery;
  /** The error that a body of a good status holds, if it holds nothing else. */
  onlyError: string | undefined;
  /** The error that an event of the stream has reported. */
  reported: object | undefined;
  /** It is kept until the body is read, since undici closes the unread body of a response that is collected. */
  readonly #response: Response;
  readonly #userAgent: string;
  #shown: Response | undefined;
  #reader: ReadableStreamDefaultReader<Uint8Array> | undefined;
  /** Without one, the bytes are passed on unseen. */
  #scanner: Cell | undefined;
  /** What has been read and not passed on. */
  #pending: Uint8Array[] = [];
  /** What broke the connection. */
  #broken: { error: unknown } | undefined;
  #hasReported = false;
  #isOver = false;

  constructor(response: Response, userAgent: string) {
    this.#response = response;
    this.#userAgent = userAgent;
  }

  /** The name of the core's `Handover`. */
  get handover(): string {
    if (this.#scanner) return this.#loaded().scanner_handover();
    const { headers } = this.#response;
    return httpPart().handover_at_headers(headers.get("content-type") ?? "", headers.has("content-length"));
  }

  /** Waits for a stream's first content or error, or for the whole of any other body. */
  async awaitContent(checkEnd: boolean): Promise<void> {
    const { headers } = this.#response;
    this.#scanner = new Cell();
    const [hasLength, isEncoded] = [headers.has("content-length"), headers.has("content-encoding")];
    this.#loaded().scanner_reset(headers.get("content-type") ?? "", hasLength, isEncoded, checkEnd);
    while (!this.#isOver && !this.reported && !this.#loaded().scanner_is_committed()) await this.#fill();
    if (this.reported && this.handover !== "body") return;
    if (this.#broken) throw this.#broken.error;
    if (this.reported) this.onlyError = this.#loaded().scanner_error_body();
    else if (!this.#loaded().scanner_is_committed()) throw endedEarly();
  }

  /** Whether a stream has reported an error before any content. */
  get hasFailed(): boolean {
    return this.reported !== undefined && this.onlyError === undefined && !this.#loaded().scanner_is_committed();
  }

  /** The response that the caller will read. */
  shown(): Response {
    if (this.#isOver && this.handover === "body") return withBody(this.#response, joined(this.#pending.splice(0)));
    // With no buffer of its own, the stream reads only when its consumer does, so backpressure reaches the socket.
    const source = { pull: (out: ReadableStreamDefaultController) => this.#pull(out), cancel: () => this.#leave() };
    this.#shown = withBody(this.#response, new ReadableStream<Uint8Array>(source, { highWaterMark: 0 }));
    this.#copyReport();
    return this.#shown;
  }

  /** An SDK makes an error of its own from an error event, and usually keeps the headers with it. */
  #copyReport(): void {
    shareEnding(this.reported, this.#shown, this.#shown?.headers);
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
      // The call must hear of an error first, since a reader that is given one may leave at once.
      if (this.reported && !this.#hasReported) {
        this.#hasReported = true;
        await delivery.report(this.reported);
        this.#copyReport();
      }
      const ready = this.#pending.shift();
      if (ready) return out.enqueue(ready);
      if (this.#isOver) return this.#end(out);
      if (delivery.total !== undefined && this.#scanner && this.handover === "content") delivery.total = undefined;
      await delivery.read(() => this.#fill());
    }
  }

  async #end(out: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    const ending = this.#scanner ? this.#loaded().scanner_ending(this.#userAgent) : "quiet";
    if (this.#broken) return this.delivery.fail(this.#broken.error);
    if (ending !== "quiet") return this.delivery.fail(ending === "early" ? endedEarly() : this.reported);
    await this.delivery.end(true);
    out.close();
  }

  async #fill(): Promise<void> {
    this.#reader ??= (this.#response.body as ReadableStream<Uint8Array>).getReader();
    const chunk = await this.#reader.read().catch((error) => {
      this.#broken = { error };
    });
    if (chunk?.value) this.#pending.push(chunk.value);
    else this.#isOver = true;
    if (this.#scanner && !this.reported && this.#loaded().scanner_feed(chunk?.value)) {
      const body = this.#loaded().scanner_error_body();
      if (body !== undefined) this.reported = reportedError(body);
    }
  }

  #loaded(): ReturnType<typeof streamsPart>["wasm"] {
    streamsPart().scanner.load(this.#scanner as Cell);
    return streamsPart().wasm;
  }
}
