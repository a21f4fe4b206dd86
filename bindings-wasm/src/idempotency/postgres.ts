import { badOption } from "../errors.js";
import { core } from "./core.js";
import { type Store, storeOn } from "./store.js";
import { type Driver, OWNERS_LOCK, POSTGRES, type Statement, type Transaction } from "./table.js";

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

const SERIALIZATION_FAILURE = "40001";
const IN_FAILED_TRANSACTION = "25P02";
/** Each conflict means that another statement got through, so a run of this many is a fault of another kind. */
const MAX_CONFLICTS = 50;

const ignore = (): void => {};

function query(on: Pick<PostgresClient, "query">, [sql, ...values]: Statement): ReturnType<PostgresClient["query"]> {
  let count = 0;
  const numbered = sql.replaceAll("?", () => `$${++count}`);
  return on.query(numbered, values);
}

class PostgresTransaction<Client extends PostgresClient> implements Transaction<Client> {
  readonly connection: Client;
  #open = true;

  constructor(connection: Client) {
    this.connection = connection;
    connection.on("error", this.#broke);
  }

  /** Without a listener, a connection that the server ends would crash the process. */
  readonly #broke = (): void => this.#giveBack(true);

  async get(statement: Statement): Promise<Record<string, unknown> | undefined> {
    return (await query(this.connection, statement)).rows[0];
  }

  async change(statement: Statement): Promise<boolean> {
    return Boolean((await query(this.connection, statement)).rowCount);
  }

  async state(): Promise<"open" | "failed" | "lost"> {
    if (!this.#open) return "lost";
    return this.connection.query("SELECT 1").then(
      () => "open",
      (error) => (error.code === IN_FAILED_TRANSACTION ? "failed" : "lost"),
    );
  }

  async commit(): Promise<void> {
    await this.connection.query("COMMIT");
    this.#giveBack(false);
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
    if (!broken) this.connection.off("error", this.#broke);
    this.connection.release(broken);
  }
}

class PostgresDriver<Client extends PostgresClient> implements Driver<Client> {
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
    return (await this.#alone(statement)).rows[0];
  }

  /** It looks first, so that a role that may not create tables can use one that a migration made. */
  async #createTable(): Promise<void> {
    const { rows } = await this.#pool.query("SELECT to_regclass('ritenta_idempotency') AS found");
    if (rows[0].found === null) await this.#pool.query(core().schema.postgres);
  }

  async change(statement: Statement): Promise<boolean> {
    return Boolean((await this.#alone(statement)).rowCount);
  }

  /** Where the default isolation is above READ COMMITTED, even a lone statement can lose to a neighbour. */
  async #alone(statement: Statement): ReturnType<PostgresClient["query"]> {
    for (let conflicts = 0; ; conflicts++) {
      try {
        return await query(this.#pool, statement);
      } catch (error) {
        if (Object(error).code !== SERIALIZATION_FAILURE || conflicts === MAX_CONFLICTS) throw error;
      }
    }
  }

  async begin(limit: number, renewing: Uint8Array | undefined): Promise<Transaction<Client>> {
    const transaction = new PostgresTransaction(await this.#pool.connect());
    try {
      // A paused worker's locks would otherwise hold up the one that takes over its key.
      await transaction.connection.query(`BEGIN; SET LOCAL idle_in_transaction_session_timeout = ${limit}`);
      const lock =
        renewing && (await transaction.get([`SELECT pg_try_advisory_xact_lock(${OWNERS_LOCK}) AS held`, renewing]));
      if (lock && !lock.held) throw new Error("the lease was being renewed");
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
  return storeOn(POSTGRES, new PostgresDriver(pool));
}
