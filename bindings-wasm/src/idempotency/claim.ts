// Taking a key, and holding it until the work ends.
import type { Claim as CoreClaim } from "#glue/receiver";
import type { Duration } from "../base/option-types.js";
import { badOption, checked } from "../errors.js";
import { core } from "./core.js";
import { type Backend, Driver, type Result } from "./driver.js";
import { LeaseLost } from "./errors.js";

/** The hold that the work has on its key. */
export interface Claim<Connection = unknown> {
  readonly scope: string;
  /** The key to pass on to a provider. No two scopes share one. With no scope it is usually `requestKey`. */
  readonly key: string;
  /** The key that the client sent. */
  readonly requestKey: string;
  /** Whether earlier work for this key began and left no result. Check what it did before you do it again. */
  readonly rerun: boolean;
  /**
   * The connection, inside the transaction that will also complete the record: both commit, or neither.
   * Do not commit or roll back yourself, and do not use it once the work has returned.
   */
  transaction(): Promise<Connection>;
  /** Says that the work did nothing. When it returns or throws, its transaction rolls back and its key is free. */
  release(): void;
}

export interface Terms {
  /** How soon a worker's death is noticed. A living worker renews its lease. The default is 15 s. */
  lease?: Duration | undefined;
  /** How long the result is kept after the work completes. The default is 24 h. */
  retention?: Duration | undefined;
  /** How long after the claim a worker stops renewing its lease. By default it never stops. */
  renewFor?: Duration | undefined;
  /** Work that has begun never runs again by itself. Set it to false only if the work is safe to repeat. */
  atMostOnce?: boolean | undefined;
}

/** @internal What a call asks for. The last three fields are those of an HTTP request. */
export interface Request {
  readonly scope: string;
  readonly key: string;
  readonly body: Uint8Array;
  readonly method?: string;
  readonly target?: string;
  readonly contentType?: string;
}

/** @internal Two scopes that a database would store alike must not be accepted, or one user could see another's reply. */
export function checkAddress(scope: unknown, key: unknown): void {
  if (typeof key !== "string") throw badOption("the idempotency key", "must be text", key);
  if (typeof scope !== "string" || /\p{Surrogate}/u.test(scope)) {
    throw new TypeError(`scope must be well-formed text (got ${typeof scope})`);
  }
}

/** @internal The stored result of an earlier call, or the right to do the work. */
export async function takeKey<Connection>(
  backend: Backend<Connection>,
  request: Request,
  terms: Terms,
  wait = 0,
): Promise<Result | ActiveClaim<Connection>> {
  checkAddress(request.scope, request.key);
  const owner = crypto.getRandomValues(new Uint8Array(16));
  const outcome = await new Driver(backend).run(
    checked(() => core().wasm.Machine.take(backend.table(), request, terms, owner, wait)),
  );
  if (outcome[0] === "replay") return { head: outcome[1], result: outcome[2] };
  const [, held, key, rerun] = outcome as Extract<typeof outcome, { 0: "run" }>;
  return new ActiveClaim(new Driver(backend), held, { scope: request.scope, key, requestKey: request.key, rerun });
}

/**
 * A claim that is collected can never be ended, as when a handler drops a request whose client has left. Its lease
 * would otherwise be renewed for as long as the process lives.
 */
const dropped =
  typeof FinalizationRegistry === "undefined"
    ? undefined
    : new FinalizationRegistry<[Driver<unknown>, CoreClaim, () => void]>(([driver, held, stopRenewing]) => {
        stopRenewing();
        driver.start(held.end(undefined, false, true, driver.transaction !== undefined, false));
      });

/** @internal One worker's hold on a key, from the start of its work to the end. */
export class ActiveClaim<Connection> {
  readonly claim: Claim<Connection>;
  isReleased = false;
  readonly #driver: Driver<Connection>;
  readonly #held: CoreClaim;
  #stopRenewing: (() => void) | undefined;
  #opening: Promise<unknown> | undefined;
  #isInterrupted = false;
  #isOver = false;

  constructor(driver: Driver<Connection>, held: CoreClaim, facts: Omit<Claim, "transaction" | "release">) {
    this.#driver = driver;
    this.#held = held;
    const release = (): void => {
      this.#checkWorking("release");
      this.isReleased = true;
    };
    this.claim = { ...facts, transaction: () => this.#connection(), release };
  }

  /** Renews the lease from now until the key is settled, and has the host wait for that even if the client leaves. */
  keep(): void {
    this.#stopRenewing = this.#driver.start(this.#held.renew());
    dropped?.register(this, [this.#driver, this.#held, this.#stopRenewing], this);
  }

  /** Says that the error or the reply to come is a framework's timeout, and that the work may still be going on. */
  interrupt(): void {
    this.#isInterrupted = true;
  }

  /** Settles the key of work that gave a result or a reply. It rejects with `LeaseLost` if that may not be given. */
  finish(result: Result): Promise<void> {
    return this.#end(result);
  }

  /** Settles the key of work that threw, and gives the error to pass on: `LeaseLost` if the store was at fault. */
  fail(error: unknown): Promise<unknown> {
    return this.#end(undefined).then(
      () => error,
      () => new LeaseLost({ cause: error }),
    );
  }

  /** Ends a claim that an ORM's rollback takes away. */
  forget(): void {
    if (!this.#isOver) this.#held.free();
    this.#isOver = true;
  }

  #checkWorking(method: string): void {
    if (this.#isOver) throw new TypeError(`claim.${method}() was called after the work had returned`);
  }

  async #connection(): Promise<Connection> {
    this.#checkWorking("transaction");
    this.#opening ??= this.#driver.run(this.#held.begin());
    await this.#opening;
    return this.#driver.transaction?.connection as Connection;
  }

  async #end(result: Result | undefined): Promise<void> {
    this.#isOver = true;
    dropped?.unregister(this);
    const storeFailed = await this.#opening?.then(
      () => false,
      () => true,
    );
    const machine = this.#held.end(result, this.isReleased, this.#isInterrupted, storeFailed === false, !!storeFailed);
    this.#held.free();
    // The result may have to wait for a connection, and the key is this worker's until then.
    await this.#driver.run(machine).finally(this.#stopRenewing);
  }
}
