import { badOption } from "../errors.js";
import { core } from "./core.js";
import { type Driver, type Statement, type Store, Table, type Transaction } from "./store.js";

/** The part of pg's `PoolClient` that is used here. */
export interface PostgresClient {
  // biome-ignore lint/suspicious/noExplicitAny: pg types its rows the same way.
  query(sql: string, values?: any[]): Promise<{ rows: any[]; rowCount: number | null }>;
  release(destroy?: boolean): void;
  on(event: "error", listener: (error: Error) => void): unknown;
  off(event: "error", listener: (error: Error) => void): unknown;
}

interface Pool<Client> extends Pick<PostgresClient, "query" | "on" | "off"> {
  connect(): Promise<Client>;
}

const ignore = (): void => {};

function query(on: Pick<PostgresClient, "query">, [sql, ...values]: Statement): ReturnType<PostgresClient["query"]> {
  let count = 0;
  const numbered = sql.replaceAll("?", () => `$${++count}`);
  return on.query(numbered, values);
}

class PostgresTransaction<Client extends PostgresClient> implements Transaction<Client> {
  readonly connection: Client;
  lapsed = false;
  #open = true;
  readonly #lapsesAt: number;

  constructor(connection: Client, limit: number) {
    this.connection = connection;
    this.#lapsesAt = performance.now() + limit;
    connection.on("error", this.#broke);
  }

  /** Without a listener, a connection that the server ends would crash the process. */
  readonly #broke = (): void => this.#giveBack(true);

  async get(statement: Statement): Promise<Record<string, unknown> | undefined> {
    return (await query(this.connection, statement)).rows[0];
  }

  async commitIf(statement: Statement): Promise<boolean> {
    const changed = Boolean((await query(this.connection, statement)).rowCount);
    await this.connection.query(changed ? "COMMIT" : "ROLLBACK");
    this.#giveBack(false);
    return changed;
  }

  async rollback(): Promise<void> {
    if (!this.#open) return;
    await this.connection.query("ROLLBACK").then(
      () => this.#giveBack(false),
      () => this.#giveBack(true),
    );
  }

  #giveBack(broken: boolean): void {
    if (!this.#open) return;
    this.#open = false;
    // The server's reason for ending a session may go to a query under way, or be lost in a reset. The time tells.
    this.lapsed = broken && performance.now() >= this.#lapsesAt;
    if (!broken) this.connection.off("error", this.#broke);
    this.connection.release(broken);
  }
}

class PostgresDriver<Client extends PostgresClient> implements Driver<Client> {
  readonly clock = "(extract(epoch FROM clock_timestamp()) * 1000000)::bigint";
  readonly purge = `DELETE FROM ritenta_idempotency WHERE ctid = ANY(ARRAY(
    SELECT ctid FROM ritenta_idempotency WHERE expires_at <= ? AND format <= ?
    ORDER BY expires_at LIMIT ? FOR UPDATE SKIP LOCKED))`;
  readonly #pool: Pool<Client>;
  #ready: Promise<void> | undefined;

  constructor(pool: Pool<Client>) {
    this.#pool = pool;
    // An idle connection that breaks is dropped by the pool, but with no listener it would crash the process.
    pool.off("error", ignore);
    pool.on("error", ignore);
  }

  async get(statement: Statement): Promise<Record<string, unknown> | undefined> {
    this.#ready ??= this.#createTable().catch((error) => {
      this.#ready = undefined;
      throw error;
    });
    await this.#ready;
    return (await query(this.#pool, statement)).rows[0];
  }

  /** It looks first, so that a role that may not create tables can use one that a migration made. */
  async #createTable(): Promise<void> {
    const { rows } = await this.#pool.query("SELECT to_regclass('ritenta_idempotency') AS found");
    if (rows[0].found === null) await this.#pool.query(core().schema.postgres);
  }

  async change(statement: Statement): Promise<boolean> {
    return Boolean((await query(this.#pool, statement)).rowCount);
  }

  async begin(limit: number): Promise<Transaction<Client>> {
    const transaction = new PostgresTransaction(await this.#pool.connect(), limit);
    try {
      // A paused worker's locks would otherwise hold up the one that takes over its key.
      await transaction.connection.query(`BEGIN; SET LOCAL idle_in_transaction_session_timeout = ${limit}`);
    } catch (error) {
      await transaction.rollback();
      throw error;
    }
    return transaction;
  }
}

/** Keeps records in PostgreSQL, through a `Pool` of pg that stays yours to end. The table is made on first use. */
export function postgresStore<Client extends PostgresClient = PostgresClient>(pool: Pool<Client>): Store<Client> {
  // A single Client has `connect` and `query` too, and only a pool counts its connections.
  if (typeof pool?.connect !== "function" || !("totalCount" in pool)) {
    throw badOption("pool", "must be a Pool of pg, such as new Pool({ connectionString })", pool);
  }
  return { table: new Table(new PostgresDriver(pool)) };
}
