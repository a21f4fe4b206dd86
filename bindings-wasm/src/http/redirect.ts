// Following the first redirect of a request that is not idempotent. If fetch followed it, a refusal by the second
// server would look like one by the first, and a request that was carried out would be sent again.
import type { Outgoing } from "./outgoing.js";

const STATUSES = [301, 302, 303, 307, 308];
const BODY_HEADERS = ["content-encoding", "content-language", "content-length", "content-location", "content-type"];
const ORIGIN_HEADERS = ["authorization", "cookie", "host", "proxy-authorization"];
const REFERRER_POLICY =
  /^(no-referrer(-when-downgrade)?|(strict-)?origin(-when-cross-origin)?|same-origin|unsafe-url)$/;

/** A page or a web worker is shown no redirect. Its network errors never say "refused", so it loses nothing. */
const SEES_REDIRECTS = globalThis.location === undefined;

export const canSeeRedirects = (request: Outgoing): boolean =>
  SEES_REDIRECTS && request.isReplayable && !request.hasIntegrity;

export const isRedirect = (response: Response): boolean =>
  STATUSES.includes(response.status) && response.headers.has("location");

/** The request that fetch would make after this redirect. */
export function redirectOf(request: Outgoing, response: Response): [string, RequestInit] {
  const [{ status }, location] = [response, response.headers.get("location") ?? ""];
  const from = new URL(response.url || request.url);
  // Header values are Latin-1, and fetch reads the bytes of this one as UTF-8.
  const to = new URL(new TextDecoder().decode(Uint8Array.from(location, (byte) => byte.charCodeAt(0))), from);
  if (!/^https?:$/.test(to.protocol)) throw new TypeError("unexpected redirect to a URL that is not HTTP");

  const headers = request.headers();
  const init = { ...request.flat(), headers };
  if (init.mode === "same-origin" && to.origin !== from.origin) {
    throw new TypeError("unexpected redirect to another origin, in a request whose mode is same-origin");
  }
  const policies = response.headers
    .get("referrer-policy")
    ?.split(",")
    .map((name) => name.trim());
  const policy = policies?.findLast((name) => REFERRER_POLICY.test(name));
  if (policy) init.referrerPolicy = policy as ReferrerPolicy;
  if (status === 303 || (status <= 302 && request.method.toUpperCase() === "POST")) {
    Object.assign(init, { method: "GET", body: null });
    for (const name of BODY_HEADERS) headers.delete(name);
  }
  if (to.origin !== from.origin) for (const name of ORIGIN_HEADERS) headers.delete(name);
  return [to.href, init];
}
