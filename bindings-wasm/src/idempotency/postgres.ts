import type { Duration } from "../base/option-types.js";
import { badOption, checked } from "../errors.js";
import { core } from "./core.js";
import { DriverFault, LONGEST_TIMER, type Rows, type Transaction, type Value } from "./driver.js";
import { lazyTable, type Store, storeOn } from "./store.js";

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

const DEFAULT_TIMEOUT = 10_000;
/** Nothing tells the spare connection that the user's pool has ended, so it closes soon after each use. */
const SPARE_IDLE_TIMEOUT = 1000;
/** A wait passes in slices. A blocked event loop then uses up only one, and is not taken for the store's silence. */
const SLICES = 5;

const ignore = (): void => {};

function within<T>(timeout: number, pending: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    let slices = 0;
    const timer = setInterval(
      () => {
        if (++slices === SLICES) end(reject)(new Error(`PostgreSQL did not answer within ${timeout} ms`));
      },
      Math.min(timeout / SLICES, LONGEST_TIMER),
    );
    const end =
      <Given>(settle: (given: Given) => void) =>
      (given: Given): void => {
        clearInterval(timer);
        settle(given);
      };
    pending.then(end(resolve), end(reject));
  });
}

/** A client that has been taken from the pool, for one statement or for a transaction. */
class Checkout<Client extends PostgresClient> implements Transaction<Client> {
  readonly connection: Client;
  readonly #timeout: number;
  #isOut = true;

  constructor(connection: Client, timeout: number) {
    this.connection = connection;
    this.#timeout = timeout;
    connection.on("error", this.#broke);
  }

  /** Without a listener, a connection that the server ends would crash the process. */
  readonly #broke = (): void => this.giveBack(true);

  async query(sql: string, values: Value[] = []): Promise<Rows> {
    if (!this.#isOut) throw new Error("the connection to PostgreSQL was lost");
    let count = 0;
    const numbered = sql.replaceAll("?", () => `$${++count}`);
    try {
      const { rows, rowCount } = await within(this.#timeout, this.connection.query(numbered, values));
      return { rows, changed: rowCount ?? 0 };
    } catch (error) {
      // Only the server's own refusal of a statement leaves the connection fit for another.
      if (Object(error).severity !== "ERROR") this.giveBack(true);
      throw error;
    }
  }

  async probe(inBackground: boolean): Promise<void> {
    // A connection that is running a statement is not idle, so it needs no probe to keep it open.
    if (inBackground && this.#isOut && Object(this.connection).readyForQuery === false) return;
    await (inBackground && this.#isOut ? this.connection.query("SELECT 1") : this.query("SELECT 1"));
  }

  async commit(): Promise<void> {
    await this.query("COMMIT");
    this.giveBack(false);
  }

  rollback(): Promise<void> {
    return this.query("ROLLBACK").then(
      () => this.giveBack(false),
      () => this.giveBack(true),
    );
  }

  abort(): void {
    this.giveBack(true);
  }

  giveBack(isBroken: boolean): void {
    if (!this.#isOut) return;
    this.#isOut = false;
    if (!isBroken) this.connection.off("error", this.#broke);
    this.connection.release(isBroken);
  }
}

/** The stores on one pool share its spare. */
const spares = new WeakMap<object, unknown>();

/** A pool of one connection that the user's work cannot fill. It connects as the user's pool does. */
function spareOf<Client>(pool: Pool<Client>, timeout: number): Pool<Client> {
  if (!spares.has(pool)) {
    const original = Object(pool);
    const spare = new original.constructor({
      ...original.options,
      // pg hides the password from a copy.
      ...(original.options?.password != null && { password: original.options.password }),
      min: 0,
      max: 1,
      idleTimeoutMillis: SPARE_IDLE_TIMEOUT,
      connectionTimeoutMillis: Math.min(timeout, LONGEST_TIMER),
      allowExitOnIdle: true,
    });
    // A listener may prepare each connection, as by setting its search_path.
    spare.on("connect", (client: Client) => original.emit("connect", client));
    spare.on("error", ignore);
    spares.set(pool, spare);
  }
  return spares.get(pool) as Pool<Client>;
}

/**
 * Keeps records in PostgreSQL, through a `Pool` of pg that stays yours to end. The table is made on first use.
 * Leases are renewed through one more connection with the pool's settings, which is open only while it is needed.
 * `timeout` is how long to wait for a connection, or for the answer to one of the store's statements: 10 s by default.
 */
export function postgresStore<Client extends PostgresClient = PostgresClient>(
  pool: Pool<Client>,
  { timeout }: { timeout?: Duration | undefined } = {},
): Store<Client> {
  // A single Client has `connect` and `query` too, and only a pool counts its connections.
  if (typeof pool?.connect !== "function" || !("totalCount" in pool)) {
    throw badOption("pool", "must be a Pool of pg, such as new Pool({ connectionString })", pool);
  }
  const limit = timeout === undefined ? DEFAULT_TIMEOUT : checked(() => core().wasm.duration("timeout", timeout));
  if (limit === 0) throw badOption("timeout", "must be above zero", timeout);
  // An idle connection that breaks is dropped by the pool, but with no listener it would crash the process.
  pool.off("error", ignore);
  pool.on("error", ignore);

  async function checkOut(from: Pool<Client>): Promise<Checkout<Client>> {
    const connecting = from.connect();
    try {
      return new Checkout(await within(limit, connecting), limit);
    } catch (error) {
      connecting.then((late) => late.release(), ignore);
      throw new DriverFault("unreachable", error);
    }
  }

  async function checkOutSpare(): Promise<Checkout<Client>> {
    try {
      return await checkOut(spareOf(pool, limit));
    } catch {
      // The server may allow no connection beside those of the pool.
      return checkOut(pool);
    }
  }

  return storeOn<Client>({
    table: lazyTable("postgres"),
    async query(sql, values, inBackground) {
      const checkout = await (inBackground ? checkOutSpare() : checkOut(pool));
      return checkout.query(sql, values).finally(() => checkout.giveBack(false));
    },
    async begin() {
      const checkout = await checkOut(pool);
      await checkout.query("BEGIN").catch((error) => checkout.rollback().then(() => Promise.reject(error)));
      return checkout;
    },
  });
}
