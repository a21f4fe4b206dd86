// Reading the start of a body while leaving all of it for its owner.

/** Some versions of undici cancel a body when a clone of it is collected, so clones live as long as the original. */
const clones = new WeakMap<object, object[]>();

export function cloneOf<Message extends Request | Response>(message: Message): Message {
  const clone = message.clone() as Message;
  clones.set(message, [...(clones.get(message) ?? []), clone]);
  return clone;
}

/** Starts to close a body. Awaiting that can hang: it waits for every clone, and Next.js keeps one. */
export function close(body: { cancel?(): Promise<void> } | null | undefined): void {
  body?.cancel?.().catch(() => {});
}

/** The whole body, or `undefined` if it is longer than `limit` bytes or slower than `timeout`. Rejects if it breaks. */
export async function peek(
  message: Request | Response,
  limit: number,
  timeout?: number,
): Promise<Uint8Array<ArrayBuffer> | undefined> {
  if (message.body === null) return new Uint8Array();
  const reader = (cloneOf(message).body as ReadableStream<Uint8Array<ArrayBuffer>>).getReader();
  let late = false;
  const giveUp = (): void => {
    late = true;
    close(reader);
  };
  const timer = timeout === undefined ? undefined : setTimeout(giveUp, timeout);
  try {
    const chunks: Uint8Array[] = [];
    let size = 0;
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      size += chunk.value.byteLength;
      if (size > limit) return undefined;
      chunks.push(chunk.value);
    }
    return late ? undefined : joined(chunks);
  } finally {
    clearTimeout(timer);
    close(reader);
  }
}

export function joined(chunks: readonly Uint8Array[]): Uint8Array<ArrayBuffer> {
  const bytes = new Uint8Array(chunks.reduce((size, chunk) => size + chunk.length, 0));
  let offset = 0;
  for (const chunk of chunks) {
    bytes.set(chunk, offset);
    offset += chunk.length;
  }
  return bytes;
}

/** A response like this one, with another body, and headers that can be changed. */
export function withBody(response: Response, body: BodyInit | null): Response {
  const { url, redirected, type, status, statusText, headers } = response;
  // Fetch accepts a status or a reason that the constructor does not.
  const made = new Response(body, { status: Math.min(status, 599), headers });
  return showAsFetched(made, { url, redirected, type, status, statusText });
}

/** Gives a response, and its clones, the read-only fields that fetch would have set. */
export function showAsFetched(
  response: Response,
  fields: Partial<Pick<Response, "url" | "redirected" | "type" | "status" | "statusText">>,
): Response {
  const clone = response.clone.bind(response);
  const all = Object.entries({ ...fields, clone: () => showAsFetched(clone(), fields) });
  return Object.defineProperties(
    response,
    Object.fromEntries(all.map(([name, value]) => [name, { value, configurable: true }])),
  );
}
