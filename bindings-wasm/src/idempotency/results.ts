// Results and replies, as they are stored.
import { peek } from "../base/peek.js";
import { core } from "./core.js";
import type { Result } from "./driver.js";

/** Throws if the value is not JSON. */
export const jsonOf = (value: unknown): string => JSON.stringify(value) ?? "null";

/** `body` is absent if it was too long, or broke. */
export function replyOf(status: number, all: Iterable<[string, string]>, body: Uint8Array | undefined): Result {
  const headers = [...all].filter(([name]) => core().wasm.is_replayed_header(name));
  return { head: JSON.stringify({ status, headers }), result: body, status };
}

/** Leaves the response's body unread. A body that breaks does not undo the work, so it is only left out. */
export async function storedResponse(response: Response): Promise<Result> {
  const body = await peek(response, core().maxResult).catch(() => undefined);
  return replyOf(response.status, response.headers, body);
}

/** Next.js's `redirect()` ends the work by throwing, but is its result. This gives that result for such an error. */
export function redirectIn(error: unknown): Result | undefined {
  const { digest } = Object(error);
  const found = typeof digest === "string" && /^NEXT_REDIRECT;\w+;(.*);(3\d\d);(?:true|false)?$/s.exec(digest);
  if (!found) return undefined;
  const location = `${found[1]}`.replace(/[^!-~]+/g, (text) =>
    Array.from(new TextEncoder().encode(text), (byte) => `%${byte.toString(16).padStart(2, "0").toUpperCase()}`).join(
      "",
    ),
  );
  const status = Number(found[2]);
  return {
    head: JSON.stringify({ status, headers: [["location", location]], digest }),
    result: new Uint8Array(),
    status,
  };
}

/** The error with which Next.js's `redirect()` made this stored result, if it did. */
export function redirectFrom({ head }: Result): Error | undefined {
  const digest = head && JSON.parse(head).digest;
  return digest ? Object.assign(new Error("NEXT_REDIRECT"), { digest }) : undefined;
}
