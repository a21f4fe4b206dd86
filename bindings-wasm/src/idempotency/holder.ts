// One worker's hold on a key, from the start of its work to settling the key as the core says.
import { type Claim, expiryOf, type Hold } from "./claim.js";
import { core } from "./core.js";
import { LeaseLost, StoreUnavailable } from "./errors.js";
import type { Backend } from "./store.js";
import type { Stored, Transaction } from "./table.js";

/** A longer timer fires at once. */
const LONGEST_TIMER = 2 ** 31 - 1;

const pause = (delay: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, delay));

/** A timer that does not keep Node from exiting. */
function inBackground(delay: number, action: () => void): ReturnType<typeof setTimeout> {
  const timer = setTimeout(action, Math.min(delay, LONGEST_TIMER));
  Object(timer).unref?.();
  return timer;
}

export class Holder<Connection> {
  readonly claim: Claim<Connection>;
  readonly #backend: Backend<Connection>;
  readonly #hold: Hold;
  readonly #since = performance.now();
  #transaction: Promise<Transaction<Connection>> | undefined;
  /** Set if the store has failed the work. */
  #trouble: { cause?: unknown } | undefined;
  #working = true;
  #isInterrupted = false;
  #renewal: ReturnType<typeof setTimeout> | undefined;

  constructor(backend: Backend<Connection>, hold: Hold) {
    const [scope, key] = hold.address;
    this.claim = { scope, key, rerun: hold.rerun, transaction: () => this.#connection() };
    this.#backend = backend;
    this.#hold = hold;
    this.#renewLater();
  }

  /** Settles the key of work that gave a result, or a reply with this status. `LeaseLost` replaces either. */
  async finish(stored: Stored, status?: number): Promise<void> {
    const [settlement, transaction] = await this.#settlement("returned", status);
    if (settlement === "record") return transaction ? this.#commit(transaction, stored) : this.#record(stored);
    await this.#letGo(settlement);
    const isOwnRefusal = settlement === "release" && status !== undefined && core().wasm.releases_key(status);
    if (!isOwnRefusal) throw new LeaseLost(this.#trouble);
  }

  /** Settles the key of work that threw, and gives the error to pass on: `LeaseLost` if the store was at fault. */
  async fail(error: unknown): Promise<unknown> {
    const [settlement] = await this.#settlement("threw", undefined);
    await this.#letGo(settlement);
    return this.#trouble ? new LeaseLost({ cause: error }) : error;
  }

  /** Says that the error or the reply to come is a framework's timeout, and that the work may still be going on. */
  interrupt(): void {
    this.#isInterrupted = true;
  }

  get #heldFor(): number {
    return performance.now() - this.#since;
  }

  /** Tells the other calls of this process that the key is held, whatever its lease shows. */
  #attend(): void {
    this.#backend.table.ledger.attended.add(this.#hold.claim.owner.join());
  }

  #stopHolding(): void {
    this.#backend.table.ledger.attended.delete(this.#hold.claim.owner.join());
    clearTimeout(this.#renewal);
    this.#renewal = undefined;
  }

  #renewLater(): void {
    const [{ table }, { address, rules, claim, claimedAt }] = [this.#backend, this.#hold];
    if (rules.renewEvery === undefined) return;
    const renew = async (): Promise<boolean> => {
      const { row, now } = await table.read(address);
      const times = row && core().wasm.renew(rules.numbers, row, claim.owner, claimedAt, now);
      if (times) await table.renew(address, claim.owner, times);
      return Boolean(times);
    };
    this.#renewal = inBackground(rules.renewEvery, async () => {
      const goesOn = await renew().catch(() => true);
      if (goesOn && this.#renewal !== undefined && this.#heldFor < rules.longestHold) this.#renewLater();
    });
  }

  async #connection(): Promise<Connection> {
    if (!this.#working) throw new TypeError("claim.transaction() was called after the work had returned");
    this.#transaction ??= this.#begin();
    return (await this.#transaction).connection;
  }

  /** The work may already have had an effect, so this tries for longer than a claim does. */
  async #begin(): Promise<Transaction<Connection>> {
    const [{ wasm }, { rules, claim }] = [core(), this.#hold];
    const renewing = rules.renewEvery === undefined ? undefined : claim.owner;
    for (let failures = 1; ; failures++) {
      try {
        const limit = Math.ceil(wasm.transaction_time(rules.numbers, this.#heldFor));
        const transaction = await this.#backend.driver.begin(limit, renewing);
        if (renewing) this.#attend();
        return transaction;
      } catch (cause) {
        const delay = wasm.begin_pause(failures);
        if (delay !== undefined) await pause(delay);
        else {
          this.#trouble = { cause };
          throw new StoreUnavailable({ cause });
        }
      }
    }
  }

  /** Ends the work's use of the claim. It gives the transaction if that is to be committed, and else rolls back. */
  async #settlement(
    ending: "returned" | "threw",
    status: number | undefined,
  ): Promise<[string, Transaction<Connection>?]> {
    this.#working = false;
    const transaction = await this.#transaction?.catch(() => undefined);
    const state = (await transaction?.state()) ?? "open";
    if (state === "lost") this.#trouble = { cause: new Error("the work's transaction was cut off") };
    const own = ending === "returned" && state !== "open" ? "rolled-back" : ending;
    const how = this.#isInterrupted ? "interrupted" : own;
    const settlement = core().wasm.settlement(this.#hold.rules.numbers, how, status, this.#trouble !== undefined);
    if (transaction && state === "open" && settlement === "record") return [settlement, transaction];
    await transaction?.rollback();
    return [settlement];
  }

  async #commit(transaction: Transaction<Connection>, stored: Stored): Promise<void> {
    const [{ table }, { address, claim }] = [this.#backend, this.#hold];
    let isRecorded: boolean;
    try {
      const within = table.within(transaction);
      isRecorded = await within.completeInTransaction(address, claim, await expiryOf(within, this.#hold), stored);
      await (isRecorded ? transaction.commit() : transaction.rollback());
    } catch (cause) {
      this.#trouble = { cause };
      await transaction.rollback();
      // A commit whose answer was lost may have gone through.
      isRecorded = await table.isCompleted(address, claim.owner).catch(() => false);
    }
    if (isRecorded) return this.#stopHolding();
    await this.#letGo("abandon");
    throw new LeaseLost(this.#trouble);
  }

  /** The effect is done, and only its record keeps a retry from repeating it. */
  async #record(stored: Stored): Promise<void> {
    const [{ table }, { address, claim, rules }] = [this.#backend, this.#hold];
    const complete = async () => table.complete(address, claim, await expiryOf(table, this.#hold), stored);
    this.#attend();
    const patience = core().wasm.finishing_time(rules.numbers, this.#heldFor);
    const isRecorded = await this.#persist(complete, patience).catch((cause) =>
      Promise.reject(new LeaseLost({ cause })),
    );
    if (!isRecorded) throw new LeaseLost();
  }

  async #letGo(settlement: string): Promise<void> {
    const [{ table }, { address, claim, claimedAt, rerun, rules }] = [this.#backend, this.#hold];
    const release = (): Promise<boolean> => {
      const times = core().wasm.release(rules.numbers, claim, rerun, claimedAt);
      return times ? table.setTimes(address, claim.owner, times) : table.release(address, claim.owner);
    };
    const abandon = async (): Promise<boolean> => {
      const { row, now } = await table.read(address);
      const times = row && core().wasm.abandon(rules.numbers, row, claim.owner, now);
      return Boolean(times) && table.setTimes(address, claim.owner, times);
    };
    this.#stopHolding();
    if (settlement !== "release" && !rules.atMostOnce) return;
    await this.#persist(settlement === "release" ? release : abandon, 0).catch(() => {});
  }

  /** Tries a write for `patience`. Then it rejects, and goes on by itself for as long as the record could last. */
  async #persist(write: () => Promise<boolean>, patience: number): Promise<boolean> {
    const [{ claim, claimedAt, rules }, givesUp] = [this.#hold, performance.now() + patience];
    const recordLasts = (claim.expiresAt - claimedAt) / 1000 + rules.longestHold;
    let failures = 0;
    const goOn = (): void => {
      if (this.#heldFor >= recordLasts) this.#stopHolding();
      else inBackground(core().wasm.store_pause(++failures), () => write().then(() => this.#stopHolding(), goOn));
    };
    for (;;) {
      try {
        const written = await write();
        this.#stopHolding();
        return written;
      } catch (error) {
        if (performance.now() >= givesUp) {
          goOn();
          throw error;
        }
      }
      await pause(core().wasm.store_pause(++failures));
    }
  }
}
