// Taking a key, and the terms on which it is held.
import { checked } from "../errors.js";
import type { Duration } from "../policy/option-types.js";
import { core } from "./core.js";
import { KeyInProgress, KeyMismatch, OutcomeUnknown, StoreUnavailable } from "./errors.js";
import { type Address, isSame, type Row, type Stored, type Table } from "./table.js";

/** The hold that the work has on its key. */
export interface Claim<Connection = unknown> {
  readonly scope: string;
  readonly key: string;
  /** Whether an earlier worker held this key and left no result. Check what it did before you do it again. */
  readonly rerun: boolean;
  /**
   * The connection, inside the transaction that will also complete the record: both commit, or neither.
   * Do not commit or roll back yourself, and do not use it once the work has returned.
   */
  transaction(): Promise<Connection>;
}

export interface Terms {
  /** How long the work may take before another worker can have the key. */
  lease?: Duration | undefined;
  /** How long the result is kept after the work completes. */
  retention?: Duration | undefined;
  /** Renews the lease while the work runs, up to this long. */
  renewFor?: Duration | undefined;
  /** A key whose work began and was not recorded never runs again, until `store.release` frees it. */
  atMostOnce?: boolean | undefined;
}

/** @internal Checked terms, with times in milliseconds. */
export interface Rules {
  /** The terms as the core takes them. */
  readonly numbers: Float64Array;
  readonly longestHold: number;
  readonly atMostOnce: boolean;
  readonly renewEvery: number | undefined;
}

/** @internal `others` are the options that may stand beside the terms. */
export function readTerms(terms: Terms, others: string): Rules {
  const [lease, retention, longestHold, atMostOnce, renewEvery] = checked(() => core().wasm.read_terms(terms, others));
  const numbers = Float64Array.of(lease, retention, longestHold, atMostOnce);
  return { numbers, longestHold, atMostOnce: atMostOnce === 1, renewEvery };
}

/** @internal A key that has been taken. */
export interface Hold {
  readonly address: Address;
  readonly rules: Rules;
  readonly claim: Row;
  readonly claimedAt: number;
  readonly rerun: boolean;
}

/** @internal Gives the spellings of what a call asks for. The first is the one to store. */
export type Payloads = () => Iterable<Uint8Array<ArrayBuffer>>;

/** The stored fingerprint if it is that of any spelling, and otherwise that of the first. */
async function fingerprintOf(payloads: Payloads, stored: Uint8Array | undefined): Promise<Uint8Array> {
  let first: Uint8Array | undefined;
  for (const payload of payloads()) {
    const fingerprint = new Uint8Array(await crypto.subtle.digest("SHA-256", payload));
    if (stored === undefined || isSame(fingerprint, stored)) return fingerprint;
    first ??= fingerprint;
  }
  return first as Uint8Array;
}

/** @internal The stored result of an earlier call, or the right to do the work. */
export async function takeKey(
  table: Table,
  address: Address,
  payloads: Payloads,
  rules: Rules,
): Promise<Stored | Hold> {
  const { wasm, format, storeRetryAfter } = core();
  const owner = crypto.getRandomValues(new Uint8Array(16));

  /** Gives nothing if another worker has just changed the record. */
  async function tryOnce(): Promise<Stored | Hold | Error | undefined> {
    const { row, now } = await table.read(address);
    const fingerprint = await fingerprintOf(payloads, row?.fingerprint);
    const [answer, detail] = wasm.claim(rules.numbers, row, fingerprint, owner, now);
    if (answer === "replay") return row;
    if (answer === "mismatch") return new KeyMismatch();
    if (answer === "in-progress") return new KeyInProgress(detail);
    if (row && answer !== "run" && (await table.isAlive(row))) return new KeyInProgress(storeRetryAfter);
    if (row && answer === "unknown") return (await table.stays(address, row)) ? new OutcomeUnknown() : undefined;
    const claim = { format, fingerprint, owner, leaseUntil: detail[0], expiresAt: detail[1], head: null, result: null };
    const hold = { address, rules, claim, claimedAt: now, rerun: answer === "rerun" };
    return (await table.claim(address, row, claim, now)) ? hold : undefined;
  }

  for (;;) {
    const taken = await tryOnce().catch((cause) => new StoreUnavailable({ cause }));
    if (taken instanceof Error) throw taken;
    if (taken !== undefined) return taken;
  }
}

/** @internal When the record of this hold expires, if it is completed now. */
export const expiryOf = async (table: Table, { rules, claim }: Hold): Promise<number> =>
  core().wasm.complete(rules.numbers, claim, claim.owner, await table.now()) as number;
