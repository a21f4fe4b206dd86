// The keyed requests that the attempts of one run have sent. A key is sent again only with proof that the request is
// the same, and a request is not sent if it could be a doubtful one under another key.

import type { Scope } from "../registry.js";
import { answerable, around } from "./scopes.js";

/** One request, however many attempts send it. */
export class KeyedRequest {
  readonly key: string;
  readonly isGenerated: boolean;
  /** It is the same for equal requests, and absent for a body that can be read only once. */
  readonly digest: string | undefined;
  hasSucceeded = false;
  /** What the last call that sent it reported, and how many calls are sending it now. */
  mayHaveTakenEffect = false;
  calls = 0;

  constructor(ownKey: string | undefined, digest: string | undefined) {
    this.key = ownKey ?? crypto.randomUUID();
    this.isGenerated = ownKey === undefined;
    this.digest = digest;
  }

  /** The caller's own key says which request this is. Without one, only its content can. */
  get identity(): string {
    return this.isGenerated && this.digest !== undefined ? this.digest : `key ${this.key}`;
  }

  get isInDoubt(): boolean {
    return !this.hasSucceeded && (this.mayHaveTakenEffect || this.calls > 0);
  }

  /** Whether this could be that request, either with a changed body or under a key that was made anew. */
  couldBe(earlier: KeyedRequest): boolean {
    if (this.isGenerated !== earlier.isGenerated) return false;
    return this.isGenerated || (this.digest !== undefined && this.digest === earlier.digest);
  }
}

export class Ledger {
  /** Equal requests are listed in the order that they were first sent. */
  readonly #byIdentity = new Map<string, KeyedRequest[]>();
  readonly #unfinished = new Set<KeyedRequest>();

  /** The earlier request that this one repeats. Two equal requests of one attempt are two, unless they share a key. */
  find({ identity, isGenerated }: KeyedRequest, scope: Scope): KeyedRequest | undefined {
    return this.#byIdentity.get(identity)?.[isGenerated ? (scope.sent?.get(identity)?.length ?? 0) : 0];
  }

  add(request: KeyedRequest): void {
    append(this.#byIdentity, request);
    this.#unfinished.add(request);
  }

  /** Whether this request could be one that another attempt left in doubt, and that this attempt has not sent. */
  couldRepeat(request: KeyedRequest, scope: Scope): boolean {
    const isSent = (earlier: KeyedRequest): boolean => scope.sent?.get(earlier.identity)?.includes(earlier) === true;
    return this.inDoubt().some((earlier) => request.couldBe(earlier) && !isSent(earlier));
  }

  inDoubt(): KeyedRequest[] {
    return this.#unsuccessful().filter((request) => request.isInDoubt);
  }

  get hasUsedGeneratedKey(): boolean {
    const requests = [...this.#byIdentity.values()].flat();
    return requests.some((request) => request.isGenerated && (request.hasSucceeded || request.isInDoubt));
  }

  /** Whether a request has failed beside an equal one, so that nobody could tell which of them a later attempt sends. */
  get isAmbiguous(): boolean {
    return this.#unsuccessful().some(({ identity }) => {
      const equals = this.#byIdentity.get(identity) ?? [];
      return equals.length > 1 && equals.some((each) => each.hasSucceeded || each.isInDoubt);
    });
  }

  #unsuccessful(): KeyedRequest[] {
    for (const request of this.#unfinished) if (request.hasSucceeded) this.#unfinished.delete(request);
    return [...this.#unfinished];
  }
}

/**
 * Enters a request in the ledgers of the runs around it. Gives the earlier request that it repeats, or else itself,
 * or nothing if it must not be sent. A run that is over still counts, since its attempts may have left work running.
 */
export function record(innermost: Scope, request: KeyedRequest): KeyedRequest | undefined {
  const scopes = around(innermost).filter(({ run }) => !run.isOver || run.attempts > 1);
  const earlier = scopes.map((scope) => scope.run.ledger?.find(request, scope));
  const depth = earlier.findIndex(Boolean);
  if (depth < 0 && answerable(scopes).some((scope) => scope.run.ledger?.couldRepeat(request, scope))) return undefined;

  const sent = earlier[depth] ?? request;
  for (const [index, scope] of scopes.entries()) {
    noteSent(scope, sent);
    if (index === depth) break;
    scope.run.ledger ??= new Ledger();
    scope.run.ledger.add(sent);
  }
  return sent;
}

function noteSent(scope: Scope, request: KeyedRequest): void {
  scope.sent ??= new Map();
  if (request.isGenerated || !scope.sent.has(request.identity)) append(scope.sent, request);
}

function append(lists: Map<string, KeyedRequest[]>, request: KeyedRequest): void {
  const equals = lists.get(request.identity);
  if (equals) equals.push(request);
  else lists.set(request.identity, [request]);
}
