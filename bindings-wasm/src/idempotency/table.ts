// The table of records: the SQL that both databases share, over the little that a driver must do.
import { core } from "./core.js";

/** SQL with a `?` for each value. */
export type Statement = readonly [sql: string, ...values: (string | number | Uint8Array | null)[]];

export interface Queries {
  /** The first row, if there is one. */
  get(statement: Statement): Promise<Record<string, unknown> | undefined>;
  /** Whether the statement changed a row. */
  change(statement: Statement): Promise<boolean>;
}

export interface Transaction<Connection> extends Queries {
  readonly connection: Connection;
  /** Whether it can commit, was undone by one of the work's statements, or was cut off. */
  state(): Promise<"open" | "failed" | "lost">;
  commit(): Promise<void>;
  /** Does nothing once the transaction has ended, and does not reject. */
  rollback(): Promise<void>;
}

export interface Driver<Connection> extends Queries {
  /** `limit` is how many milliseconds it may stay open. While it does, it renews the lease of `renewing`. */
  begin(limit: number, renewing: Uint8Array | undefined): Promise<Transaction<Connection>>;
}

export interface Dialect {
  /** The time in microseconds since 1970, or NULL if this machine's clock decides. */
  readonly now: string;
  /** Deletes a batch of expired records, given the time, the newest format and the size of the batch. */
  readonly purge: string;
  /** Whether an owner has no transaction that renews its lease. SQLite's one write lock makes the question moot. */
  readonly isIdle?: string;
}

/** The number of the PostgreSQL advisory lock with which an owner's open transaction renews its lease. */
export const OWNERS_LOCK = "('x' || encode(substr(?::bytea, 1, 8), 'hex'))::bit(64)::bigint";

export const SQLITE: Dialect = {
  now: "NULL",
  purge: `DELETE FROM ritenta_idempotency WHERE rowid IN (
    SELECT rowid FROM ritenta_idempotency WHERE expires_at <= ? AND format <= ? ORDER BY expires_at LIMIT ?)`,
};

export const POSTGRES: Dialect = {
  now: "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint",
  purge: `DELETE FROM ritenta_idempotency WHERE ctid = ANY(ARRAY(
    SELECT ctid FROM ritenta_idempotency WHERE expires_at <= ? AND format <= ?
    ORDER BY expires_at LIMIT ? FOR UPDATE SKIP LOCKED))`,
  isIdle: `pg_try_advisory_xact_lock_shared(${OWNERS_LOCK})`,
};

export type Address = readonly [scope: string, key: string];
export type Times = readonly [leaseUntil: number, expiresAt: number];

export interface Stored {
  readonly head: string | null;
  /** Null if it could not be kept. */
  readonly result: Uint8Array | null;
}

export interface Row extends Stored {
  readonly format: number;
  readonly fingerprint: Uint8Array;
  readonly owner: Uint8Array;
  readonly leaseUntil: number | null;
  readonly expiresAt: number;
}

/** What a store remembers between its calls. */
export class Ledger {
  claims = 0;
  /** The owners in this process that hold their keys though the table cannot show it, as text. */
  readonly attended = new Set<string>();
}

const AT = "scope = ? AND key = ?";
const HELD = `${AT} AND owner = ? AND lease_until IS NOT NULL`;
const UNCHANGED = `${AT} AND owner = ? AND lease_until IS NOT DISTINCT FROM ?`;
const INSERT = `INSERT INTO ritenta_idempotency (format, fingerprint, owner, lease_until, expires_at, scope, key)
  VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT`;
const COMPLETED = "SET lease_until = NULL, expires_at = ?, head = ?, result = ?";

const columnsOf = (row: Row) => [row.format, row.fingerprint, row.owner, row.leaseUntil, row.expiresAt];

export const isSame = (one: Uint8Array, other: Uint8Array): boolean =>
  one.length === other.length && one.every((byte, index) => byte === other[index]);

/** Each write holds only if the record is still the one that was read, so no lock spans the two. */
export class Table {
  readonly ledger: Ledger;
  readonly #dialect: Dialect;
  readonly #queries: Queries;

  constructor(dialect: Dialect, queries: Queries, ledger = new Ledger()) {
    this.ledger = ledger;
    this.#dialect = dialect;
    this.#queries = queries;
  }

  /** The same table, as a transaction sees it. */
  within(transaction: Queries): Table {
    return new Table(this.#dialect, transaction, this.ledger);
  }

  async now(): Promise<number> {
    return Number((await this.#queries.get([`SELECT ${this.#dialect.now} AS now`]))?.now ?? Date.now() * 1000);
  }

  async read(address: Address): Promise<{ row: Row | undefined; now: number }> {
    const found = await this.#queries.get([
      `SELECT now, format, fingerprint, owner, lease_until, expires_at, head, result
       FROM (SELECT ${this.#dialect.now} AS now) AS clock LEFT JOIN ritenta_idempotency ON ${AT}`,
      ...address,
    ]);
    const now = Number(found?.now ?? Date.now() * 1000);
    if (found?.format == null) return { row: undefined, now };
    const leaseUntil = found.lease_until === null ? null : Number(found.lease_until);
    return {
      row: { ...found, format: Number(found.format), leaseUntil, expiresAt: Number(found.expires_at) } as Row,
      now,
    };
  }

  /** Whether the holder of a lapsed lease is known to be at work all the same. */
  async isAlive({ owner }: Row): Promise<boolean> {
    const { isIdle } = this.#dialect;
    if (this.ledger.attended.has(owner.join())) return true;
    return isIdle !== undefined && !(await this.#queries.get([`SELECT ${isIdle} AS idle`, owner]))?.idle;
  }

  /** In SQLite, a write that changes nothing waits for a holder that is still in its transaction. */
  async stays(address: Address, { owner, leaseUntil }: Row): Promise<boolean> {
    const sql = `UPDATE ritenta_idempotency SET format = format WHERE ${UNCHANGED}`;
    return this.#dialect !== SQLITE || this.#queries.change([sql, ...address, owner, leaseUntil]);
  }

  /** Writes a claim where there was no record, or over the one that was read. */
  async claim(address: Address, old: Row | undefined, claim: Row, now: number): Promise<boolean> {
    const { format, purgeBatch, purgeEvery } = core();
    // A purge that takes the old record makes the write below miss, and the caller reads again.
    if (this.ledger.claims++ % purgeEvery === 0)
      await this.#queries.change([this.#dialect.purge, now, format, purgeBatch]);
    if (old === undefined) return this.#queries.change([`${INSERT} DO NOTHING`, ...columnsOf(claim), ...address]);
    return this.#queries.change([
      `UPDATE ritenta_idempotency
       SET format = ?, fingerprint = ?, owner = ?, lease_until = ?, expires_at = ?, head = NULL, result = NULL
       WHERE ${UNCHANGED}`,
      ...columnsOf(claim),
      ...address,
      old.owner,
      old.leaseUntil,
    ]);
  }

  /** Above READ COMMITTED a transaction cannot complete a record that changes under it, so a renewal keeps off one. */
  renew(address: Address, owner: Uint8Array, times: Times): Promise<boolean> {
    const { isIdle } = this.#dialect;
    return this.setTimes(address, owner, times, isIdle === undefined ? [""] : [`AND ${isIdle}`, owner]);
  }

  setTimes(address: Address, owner: Uint8Array, times: Times, [guard, ...values]: Statement = [""]): Promise<boolean> {
    const sql = `UPDATE ritenta_idempotency SET lease_until = ?, expires_at = ? WHERE ${HELD} ${guard}`;
    return this.#queries.change([sql, ...times, ...address, owner, ...values]);
  }

  /** Whether the record is now this claim's, and completed. It is safe to repeat. */
  async complete(address: Address, claim: Row, expiresAt: number, { head, result }: Stored): Promise<boolean> {
    const sql = `UPDATE ritenta_idempotency ${COMPLETED} WHERE ${HELD}`;
    const changed = await this.#queries.change([sql, expiresAt, head, result, ...address, claim.owner]);
    return changed || this.isCompleted(address, claim.owner);
  }

  /** `complete`, for a transaction that rolls back if the answer is no. */
  async completeInTransaction(address: Address, claim: Row, expiresAt: number, stored: Stored): Promise<boolean> {
    if (this.#dialect === SQLITE) return this.complete(address, claim, expiresAt, stored);
    // Under SERIALIZABLE an UPDATE marks a page of the index as read, so that the work of neighbouring keys would
    // conflict. An upsert marks nothing. If the record is gone, the row that it inserts has a lease.
    const sql = `${INSERT} (scope, key) DO UPDATE ${COMPLETED}
      WHERE ritenta_idempotency.owner = excluded.owner RETURNING lease_until`;
    const row = await this.#queries.get([sql, ...columnsOf(claim), ...address, expiresAt, stored.head, stored.result]);
    return row?.lease_until === null;
  }

  async isCompleted(address: Address, owner: Uint8Array): Promise<boolean> {
    const { row } = await this.read(address);
    return row?.leaseUntil === null && isSame(row.owner, owner);
  }

  release(address: Address, owner: Uint8Array): Promise<boolean> {
    return this.#queries.change([`DELETE FROM ritenta_idempotency WHERE ${HELD}`, ...address, owner]);
  }

  async releaseLapsed(address: Address): Promise<boolean> {
    const { row, now } = await this.read(address);
    if (row === undefined || !core().wasm.has_lapsed(row, now) || (await this.isAlive(row))) return false;
    return this.#queries.change([
      `DELETE FROM ritenta_idempotency WHERE ${UNCHANGED}`,
      ...address,
      row.owner,
      row.leaseUntil,
    ]);
  }
}
