import type { Domain, Duration, Kind } from "../base/option-types.js";
import { peek } from "../base/peek.js";
import { badOption, checked } from "../errors.js";
import { reportOf } from "../telemetry/report.js";
import { constants, core } from "../wasm/instance.js";
import { causesOf, describe, headerPairs, isUnread, membersOf, responseOf, toJson } from "./describe.js";
import { type Finding, takeFinding, withDoubt, withFinding } from "./finding.js";

/** A failed attempt, as you describe it. */
export interface Failure {
  kind: Kind;
  /** The wait that the server asked for. */
  retryAfter?: Duration | null | undefined;
  /** One of the policy's `classes`. */
  class?: string | null | undefined;
  /** This target cannot serve this request, and another may. */
  failover?: boolean | null | undefined;
}

/** A failure, as Ritenta found it. */
export interface Classification extends Failure {
  /** In milliseconds. */
  retryAfter: number | undefined;
}

/** An HTTP reply. A `Response` fits, though its body is then left unread. */
export interface Reply {
  status: number;
  headers?: Iterable<readonly [string, string]> | Readonly<Record<string, unknown>> | undefined;
  /** Text or bytes. Anything else is ignored. */
  body?: unknown;
}

/** @internal What an error or a failed reply shows. */
export interface Examination {
  readonly found: Finding;
  readonly status?: number | undefined;
  /** The error and its causes, or the response. */
  readonly chain: readonly unknown[];
}

const findings = new WeakMap<object, Finding>();

/** @internal For an error that Ritenta makes itself and has judged already. Its causes then count for nothing. */
export function foundAs<Made extends object>(error: Made, found: Finding): Made {
  findings.set(error, found);
  return error;
}

/** The most members of groups that are looked at for one error. A larger group shows nothing. */
const MAX_MEMBERS = 1000;

function diagnose(chain: string, members: Finding[]): Finding {
  const now = Date.now();
  for (const member of members) withFinding(member).add_member();
  core().wasm.diagnose(chain, now);
  return takeFinding();
}

/** @internal `body` is that of the response which the error carries, if it had to be read. */
export function examine(error: unknown, body?: string, room = { members: MAX_MEMBERS }): Examination {
  const chain = causesOf(error, constants().maxCauses);
  const fields = chain.map(describe);
  const reply = fields.find((each) => each.status !== undefined);
  if (reply && body) reply.body = body;
  const group = membersOf(chain[fields.findIndex((each) => each.isGroup)]);
  room.members -= group.length;
  const members = room.members < 0 ? [] : group.map((member) => examine(member, undefined, room).found);
  const known = chain.map((each) => findings.get(each)).find((found) => found !== undefined);
  const found = known ?? diagnose(toJson(fields), members);
  // An inner run that stopped as unsafe may know of a redirect that the error does not show.
  const isUnsafe = chain.map(reportOf).some((report) => report?.reason === "unsafe" && report.mayHaveTakenEffect);
  return { found: isUnsafe ? withDoubt(found) : found, status: reply?.status, chain };
}

/** @internal `examine`, which first reads a copy of the body of a response that was thrown unread, as ky does. */
export function examineWithBody(error: unknown): Examination | Promise<Examination> {
  const examined = examine(error);
  const { status, chain } = examined;
  if (status === undefined || status < 400 || !core().wasm.wants_body(status)) return examined;
  const response = chain.flatMap((each) => [each, responseOf(each)]).find(isUnread);
  if (response === undefined) return examined;
  const withBody = (body: Uint8Array | undefined) => examine(error, new TextDecoder().decode(body));
  return peek(response, constants().bodyLimit, constants().bodyTimeout).then(withBody, () => examined);
}

/** @internal */
export function examineReply(status: number, headers: unknown, body: unknown): Finding | undefined {
  const { bodyLimit } = constants();
  const bytes = body instanceof ArrayBuffer || ArrayBuffer.isView(body);
  const text = bytes && body.byteLength <= bodyLimit ? new TextDecoder().decode(body as BufferSource) : body;
  const usable = typeof text === "string" && text.length <= bodyLimit ? text : undefined;
  const reply = toJson({ status, headers: headerPairs(headers), body: usable });
  return core().wasm.classify_reply(reply, Date.now()) ? takeFinding() : undefined;
}

/** @internal Checks the fields of a caller's failure. The core checks its kind. */
export function readFailure(
  failure: Partial<Failure>,
): [retryAfter: number | undefined, name: string | undefined, failover: boolean | undefined] {
  const [wait, name, failover] = [
    failure.retryAfter ?? undefined,
    failure.class ?? undefined,
    failure.failover ?? undefined,
  ];
  if (name !== undefined && typeof name !== "string") throw badOption("class", "must be the name of a class", name);
  if (failover !== undefined && typeof failover !== "boolean")
    throw badOption("failover", "must be true or false", failover);
  // A server may ask for longer than any option can be.
  if (wait === undefined || (typeof wait === "number" && wait >= 0)) return [wait, name, failover];
  return [checked(() => core().wasm.duration("retryAfter", wait)), name, failover];
}

function classification(found: Finding | undefined): Classification | undefined {
  const [kind, retryAfter, failover] = found ? withFinding(found).classification() : [];
  return kind && { kind, retryAfter, ...(failover && { failover }) };
}

/** What an error and its causes show, or `undefined` if Ritenta knows none of them. */
export function classifyError(error: unknown): Classification | undefined {
  return classification(examine(error).found);
}

/** The failure that a reply is, or `undefined` if it is none. */
export function classifyReply(reply: Reply): Classification | undefined {
  const status = reply?.status;
  if (!Number.isInteger(status) || status < 0 || status > 999) {
    throw badOption("status", "must be a whole number from 0 to 999", status);
  }
  return classification(examineReply(status, reply.headers, reply.body));
}

/** What a transport's or a database's error code means, or `undefined` if Ritenta does not know it. */
export function classifyCode(domain: Domain, code: string | number): Kind | undefined {
  return checked(() => core().wasm.classify_code(domain, String(code)));
}

/** Whether Ritenta knows that this error is temporary. As `on`, it retries such errors and no others. */
export function transient(error: unknown): boolean {
  return withFinding(examine(error).found).is_transient();
}

/** @internal By this mark a run knows `transient`, from any copy of the package, and leaves the choice to the core. */
export const TRANSIENT: unique symbol = Symbol.for("ritenta.transient");
Object.defineProperty(transient, TRANSIENT, { value: true });
