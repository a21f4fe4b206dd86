// Both drivers are synchronous, and a transaction stays open across the work's awaits. SQLite's own busy timeout
// would block the very event loop that has to finish that work. So writers in this process queue, and a lock that
// another connection holds is waited for with timers.
import { badOption } from "../errors.js";
import { builtin, nodeProcess } from "../platform.js";
import { type Backend, DriverFault, type Next, type Rows, type Transaction, type Value } from "./driver.js";
import { lazyTable, type Store, storeOn } from "./store.js";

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
      database.exec("PRAGMA busy_timeout = 0; PRAGMA journal_mode = WAL");
      // better-sqlite3 does not sync each commit in WAL mode, and a power cut would then lose a record.
      database.exec("PRAGMA synchronous = FULL");
    } catch (error) {
      database.close();
      throw error;
    }
  }

  query(sql: string, values: Value[]): Rows {
    const prepared = this.#prepared.get(sql) ?? this.database.prepare(sql);
    this.#prepared.set(sql, prepared);
    const bound = values.map((value) => (value instanceof Uint8Array && value.length === 0 ? EMPTY_BLOB : value));
    return isRead(sql) ? { rows: prepared.all(...bound) } : { changed: Number(prepared.run(...bound).changes) };
  }
}

const isRead = (sql: string): boolean => sql.startsWith("SELECT");

/** The writers of this process, of whom one at a time has the connection. */
class WriterQueue {
  readonly #waiting: { start(): void; refuse(error: Error): void }[] = [];
  #isTaken = false;

  async enter(goesFirst: boolean): Promise<void> {
    if (this.#isTaken) {
      await new Promise<void>((start, refuse) => this.#waiting[goesFirst ? "unshift" : "push"]({ start, refuse }));
    }
    this.#isTaken = true;
  }

  leave(): void {
    const next = this.#waiting.shift();
    this.#isTaken = next !== undefined;
    next?.start();
  }

  /** Tells those who wait what SQLite tells a writer of another process. */
  refuseAll(): void {
    for (const { refuse } of this.#waiting.splice(0)) refuse(new Error("database is locked by a claim's transaction"));
  }
}

class SqliteBackend<Database extends SqliteDatabase> implements Backend<Database> {
  readonly table = lazyTable("sqlite");
  readonly #open: () => Database;
  readonly #writers = new WriterQueue();
  #connection: Connection<Database> | undefined;
  /** The open transaction has completed its record, which a reader must not see before the commit. */
  #isCommitting = false;

  constructor(open: () => Database) {
    this.#open = open;
  }

  async query(sql: string, values: Value[], inBackground: boolean): Promise<Rows> {
    const run = (connection: Connection<Database>): Rows => connection.query(sql, values);
    if (isRead(sql) && !this.#isCommitting) return this.#whenFree(run);
    const rows = await this.#inTurn(run, inBackground);
    this.#writers.leave();
    return rows;
  }

  async begin(): Promise<Transaction<Database>> {
    const connection = await this.#inTurn((connection) => {
      connection.database.exec("BEGIN IMMEDIATE");
      return connection;
    });
    const { database } = connection;
    let isOpen = true;
    /** With no statement it closes the connection, so that the work's later writes cannot commit on their own. */
    const end = (sql: string | undefined, next: Next): void => {
      if (!isOpen) return;
      isOpen = false;
      clearInterval(overdue);
      try {
        if (sql === undefined) this.close();
        else database.exec(sql);
      } catch (error) {
        this.close();
        throw error;
      } finally {
        this.#isCommitting = false;
        void this.#leaveAfter(next);
      }
    };
    const checkOpen = (): void => {
      if (!isOpen) throw new Error("the transaction outlasted its lease");
    };
    const overdue = setInterval(() => this.#writers.refuseAll(), BUSY_TIMEOUT);
    return {
      connection: database,
      query: async (sql, values) => {
        checkOpen();
        this.#isCommitting = true;
        return connection.query(sql, values);
      },
      async probe() {
        checkOpen();
        // Some errors make SQLite roll back by itself, and the work may have caught one.
        if ((Reflect.get(database, "inTransaction") ?? Reflect.get(database, "isTransaction")) === false) {
          throw new DriverFault("aborted", new Error("one of the work's statements undid its transaction"));
        }
      },
      async commit() {
        checkOpen();
        end("COMMIT", []);
      },
      async rollback(...next) {
        try {
          end("ROLLBACK", next);
        } catch {
          // The connection is closed then, which rolls back too.
        }
      },
      abort: (...next) => end(undefined, next),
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

  async #leaveAfter(next: Next): Promise<void> {
    if (next.length === 2) await this.#whenFree((connection) => connection.query(...next)).catch(() => {});
    this.#writers.leave();
  }

  /** Acts in its turn among the writers. If it succeeds, the caller must leave the queue. */
  async #inTurn<T>(action: (connection: Connection<Database>) => T, goesFirst = false): Promise<T> {
    const since = performance.now();
    await this.#writers.enter(goesFirst);
    try {
      return await this.#whenFree(action, since);
    } catch (error) {
      this.#writers.leave();
      throw error;
    }
  }

  async #whenFree<T>(action: (connection: Connection<Database>) => T, since = performance.now()): Promise<T> {
    for (;;) {
      try {
        this.#connection ??= new Connection(this.#open());
        return action(this.#connection);
      } catch (error) {
        if (!isBusy(Object(error)) || performance.now() - since > BUSY_TIMEOUT) {
          throw this.#connection ? error : new DriverFault("unreachable", error);
        }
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
  const backend = new SqliteBackend(typeof source === "function" ? source : () => openFile(source) as Database);
  return { ...storeOn(backend), close: () => backend.close() };
}
