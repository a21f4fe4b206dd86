// The table of records: the SQL that both databases share, over the little that a driver must do.
import { core } from "./core.js";

declare const CONNECTION: unique symbol;

/** Where records are kept. It comes from `sqliteStore` or `postgresStore`. */
export interface Store<Connection = unknown> {
  /** Carries the type of `claim.transaction()`. It does not exist at run time. */
  readonly [CONNECTION]?: Connection;
  /** @internal */
  readonly table: Table<Connection>;
}

/** @internal SQL with a `?` for each value. */
export type Statement = readonly [sql: string, ...values: (string | number | Uint8Array | null)[]];

/** @internal */
export interface Queries {
  /** The first row, if there is one. */
  get(statement: Statement): Promise<Record<string, unknown> | undefined>;
}

/** @internal */
export interface Transaction<Connection> extends Queries {
  readonly connection: Connection;
  /** Whether the store ended it for outliving its lease. */
  readonly lapsed: boolean;
  /** Commits if the statement changes a row, and otherwise rolls back. */
  commitIf(statement: Statement): Promise<boolean>;
  /** Does nothing once the transaction has ended, and does not reject. */
  rollback(): Promise<void>;
}

/** @internal */
export interface Driver<Connection> extends Queries {
  /** SQL for the time in microseconds since 1970, if the database's clock decides. */
  readonly clock?: string;
  /** Deletes a batch of expired records, given the time, the newest format and the size of the batch. */
  readonly purge: string;
  /** Whether the statement changed a row. */
  change(statement: Statement): Promise<boolean>;
  /** `limit` is how many milliseconds it may stay open. */
  begin(limit: number): Promise<Transaction<Connection>>;
}

/** @internal */
export type Address = readonly [scope: string, key: string];

/** @internal */
export interface Stored {
  readonly head: string | null;
  /** Null if it could not be kept. */
  readonly result: Uint8Array | null;
}

/** @internal */
export interface Row extends Stored {
  readonly format: number;
  readonly fingerprint: Uint8Array;
  readonly owner: Uint8Array;
  readonly leaseUntil: number | null;
  readonly expiresAt: number;
}

const AT = "scope = ? AND key = ?";
const HELD = `${AT} AND owner = ? AND lease_until IS NOT NULL`;

/** @internal Each write holds only if the record is still the one that was read, so no lock spans the two. */
export class Table<Connection> {
  readonly driver: Driver<Connection>;
  #claims = 0;

  constructor(driver: Driver<Connection>) {
    this.driver = driver;
  }

  async read(address: Address, through: Queries = this.driver): Promise<{ row: Row | undefined; now: number }> {
    const found = await through.get([
      `SELECT now, format, fingerprint, owner, lease_until, expires_at, head, result
       FROM (SELECT ${this.driver.clock ?? "NULL"} AS now) AS clock LEFT JOIN ritenta_idempotency ON ${AT}`,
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

  /** Writes a claim where there was no record, or over the one that was read. */
  async claim(address: Address, old: Row | undefined, claim: Omit<Row, keyof Stored>, now: number): Promise<boolean> {
    const { format, purgeBatch, purgeEvery } = core();
    // A purge that takes the old record makes the write below miss, and the caller reads again.
    if (this.#claims++ % purgeEvery === 0) await this.driver.change([this.driver.purge, now, format, purgeBatch]);
    const values = [claim.format, claim.fingerprint, claim.owner, claim.leaseUntil, claim.expiresAt];
    if (old === undefined) {
      return this.driver.change([
        `INSERT INTO ritenta_idempotency (format, fingerprint, owner, lease_until, expires_at, scope, key)
         VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`,
        ...values,
        ...address,
      ]);
    }
    return this.driver.change([
      `UPDATE ritenta_idempotency
       SET format = ?, fingerprint = ?, owner = ?, lease_until = ?, expires_at = ?, head = NULL, result = NULL
       WHERE ${AT} AND owner = ? AND lease_until IS NOT DISTINCT FROM ?`,
      ...values,
      ...address,
      old.owner,
      old.leaseUntil,
    ]);
  }

  completion(address: Address, owner: Uint8Array, expiresAt: number, { head, result }: Stored): Statement {
    const sql = `UPDATE ritenta_idempotency SET lease_until = NULL, expires_at = ?, head = ?, result = ? WHERE ${HELD}`;
    return [sql, expiresAt, head, result, ...address, owner];
  }

  release(address: Address, owner: Uint8Array): Promise<boolean> {
    return this.driver.change([`DELETE FROM ritenta_idempotency WHERE ${HELD}`, ...address, owner]);
  }
}
