// Both drivers are synchronous, and a transaction stays open across the work's awaits. SQLite's own busy timeout
// would block the very event loop that has to finish that work. So writers in this process queue, and a lock that
// another connection holds is waited for with timers.
import { badOption } from "../errors.js";
import { builtin, nodeProcess } from "../platform.js";
import { core } from "./core.js";
import { type Store, storeOn } from "./store.js";
import { type Driver, SQLITE, type Statement, type Transaction } from "./table.js";

/** What `node:sqlite` and better-sqlite3 have in common. */
export interface SqliteDatabase {
  exec(sql: string): unknown;
  // biome-ignore-start lint/suspicious/noExplicitAny: the two drivers type their values differently.
  prepare(sql: string): {
    run(...values: any[]): { changes: number | bigint; lastInsertRowid: number | bigint };
    get(...values: any[]): any;
    all(...values: any[]): any[];
  };
  // biome-ignore-end lint/suspicious/noExplicitAny: as above.
  close(): unknown;
}

/** In milliseconds: how long another connection may hold the lock, and the longest pause between tries for it. */
const BUSY_TIMEOUT = 10_000;
const BUSY_PAUSE = 10;
const SQLITE_BUSY = 5;

const isBusy = (error: { code?: unknown; errcode?: number }): boolean =>
  `${error.code}`.startsWith("SQLITE_BUSY") || ((error.errcode ?? 0) & 0xff) === SQLITE_BUSY;

/** node:sqlite binds a view of an empty buffer as NULL. */
const EMPTY_BLOB = new Uint8Array(new ArrayBuffer(1), 0, 0);

class Connection<Database extends SqliteDatabase> {
  readonly database: Database;
  readonly #prepared = new Map<string, ReturnType<SqliteDatabase["prepare"]>>();

  constructor(database: Database) {
    this.database = database;
    try {
      database.exec(`PRAGMA busy_timeout = 0; PRAGMA journal_mode = WAL; ${core().schema.sqlite}`);
      // better-sqlite3 does not sync each commit in WAL mode, and a power cut would then lose a record.
      database.exec("PRAGMA synchronous = FULL");
    } catch (error) {
      database.close();
      throw error;
    }
  }

  get([sql, ...values]: Statement): Record<string, unknown> | undefined {
    return this.#prepare(sql).get(...values);
  }

  change([sql, ...values]: Statement): boolean {
    const bound = values.map((value) => (value instanceof Uint8Array && value.length === 0 ? EMPTY_BLOB : value));
    return this.#prepare(sql).run(...bound).changes > 0;
  }

  #prepare(sql: string): ReturnType<SqliteDatabase["prepare"]> {
    const prepared = this.#prepared.get(sql) ?? this.database.prepare(sql);
    this.#prepared.set(sql, prepared);
    return prepared;
  }
}

class SqliteDriver<Database extends SqliteDatabase> implements Driver<Database> {
  readonly #open: () => Database;
  #connection: Connection<Database> | undefined;
  #lastWriter: Promise<void> = Promise.resolve();
  #committing: Promise<void> | undefined;

  constructor(open: () => Database) {
    this.#open = open;
  }

  /** It queues only behind a transaction that has completed its record, which it must not see before the commit. */
  async get(statement: Statement): Promise<Record<string, unknown> | undefined> {
    while (this.#committing) await this.#committing;
    return this.#whenFree((connection) => connection.get(statement));
  }

  async change(statement: Statement): Promise<boolean> {
    const [changed, leave] = await this.#inTurn((connection) => connection.change(statement));
    leave();
    return changed;
  }

  async begin(limit: number): Promise<Transaction<Database>> {
    const [connection, leaveQueue, turn] = await this.#inTurn((connection) => {
      connection.database.exec("BEGIN IMMEDIATE");
      return connection;
    });
    const { database } = connection;
    const leave = (): void => {
      this.#committing = undefined;
      leaveQueue();
    };
    let open = true;
    const end = (sql: string): void => {
      if (!open) return;
      open = false;
      clearTimeout(timer);
      try {
        database.exec(sql);
      } catch (error) {
        this.close();
        throw error;
      } finally {
        leave();
      }
    };
    // Closing rolls back, and keeps the work's later statements from committing on their own.
    const timer = setTimeout(() => {
      open = false;
      this.close();
      leave();
    }, limit);
    return {
      connection: database,
      get: async (statement) => connection.get(statement),
      change: async (statement) => {
        const changed = connection.change(statement);
        this.#committing = turn;
        return changed;
      },
      async state() {
        if (!open) return "lost";
        // Some errors make SQLite roll back by itself, and the work may have caught one.
        const isOver = (Reflect.get(database, "inTransaction") ?? Reflect.get(database, "isTransaction")) === false;
        return isOver ? "failed" : "open";
      },
      async commit() {
        if (!open) throw new Error("the transaction outlasted its lease");
        end("COMMIT");
      },
      rollback: (): Promise<void> =>
        Promise.resolve("ROLLBACK")
          .then(end)
          .catch(() => {}),
    };
  }

  close(): void {
    const connection = this.#connection;
    this.#connection = undefined;
    try {
      connection?.database.close();
    } catch {
      // The work has closed it, or left a query running. Either way it is not used again.
    }
  }

  /** Writes after the writers before it. The next one waits until `leave` is called. */
  async #inTurn<T>(
    write: (connection: Connection<Database>) => T,
  ): Promise<[T, leave: () => void, turn: Promise<void>]> {
    const [before, since] = [this.#lastWriter, performance.now()];
    let leave = (): void => {};
    const turn = new Promise<void>((resolve) => {
      leave = resolve;
    });
    this.#lastWriter = turn;
    await before;
    try {
      return [await this.#whenFree(write, since), leave, turn];
    } catch (error) {
      leave();
      throw error;
    }
  }

  async #whenFree<T>(action: (connection: Connection<Database>) => T, since = performance.now()): Promise<T> {
    for (;;) {
      try {
        this.#connection ??= new Connection(this.#open());
        return action(this.#connection);
      } catch (error) {
        if (!isBusy(Object(error)) || performance.now() - since > BUSY_TIMEOUT) throw error;
      }
      await new Promise((resolve) => setTimeout(resolve, Math.random() * BUSY_PAUSE));
    }
  }
}

function openFile(path: string): SqliteDatabase {
  type Opener = new (path: string) => SqliteDatabase;
  const Builtin = builtin<{ DatabaseSync: Opener }>("node:sqlite")?.DatabaseSync;
  if (Builtin) return new Builtin(path);
  const modules = builtin<{ createRequire(from: string): (name: string) => Opener }>("node:module");
  try {
    const Installed = modules?.createRequire(`${nodeProcess()?.cwd()}/`)("better-sqlite3");
    if (Installed) return new Installed(path);
  } catch (error) {
    if (Object(error).code !== "MODULE_NOT_FOUND") throw error;
  }
  throw new Error("sqliteStore needs node:sqlite (Node 22.13 or later) or the package better-sqlite3");
}

/**
 * Keeps records in a SQLite file, which is opened on first use: with `node:sqlite`, or else with the better-sqlite3
 * of the working directory. To choose the driver or its settings, give a function that opens a new connection.
 */
export function sqliteStore<Database extends SqliteDatabase = SqliteDatabase>(
  source: string | (() => Database),
): Store<Database> & { close(): void } {
  if (typeof source !== "function" && (typeof source !== "string" || source === "")) {
    throw badOption("the store's source", "must be a path, or a function such as () => new Database(path)", source);
  }
  const driver = new SqliteDriver(typeof source === "function" ? source : () => openFile(source) as Database);
  return { ...storeOn(SQLITE, driver), close: () => driver.close() };
}
