// The loop that carries out the actions of the core's receiver, and what it needs of a database.
import type { Claim, Machine, Table } from "#glue/receiver";
import { outlive } from "../base/host.js";
import { KeyInProgress, KeyMismatch, LeaseLost, OutcomeUnknown, StoreUnavailable, UNKNOWN_FIX } from "./errors.js";

export type Value = string | number | Uint8Array | null;

export interface Rows {
  readonly rows?: readonly object[];
  readonly changed?: number;
}

/** The statement that SQLite is to run as a transaction ends without a commit, ahead of any that is waiting. */
export type Next = [] | [sql: string, values: Value[]];

export interface Session {
  /** Runs SQL that has a `?` for each value. It gives rows only if it starts with `SELECT`. */
  query(sql: string, values: Value[]): Promise<Rows>;
}

export interface Transaction<Connection> extends Session {
  readonly connection: Connection;
  /** Rejects unless it can still commit. In the background it does not wait for the work's own statement. */
  probe(inBackground: boolean): Promise<void>;
  commit(): Promise<void>;
  /** Does nothing once the transaction has ended, and does not reject. */
  rollback(...next: Next): Promise<void>;
  /** Closes the connection, so that the later writes of work that is still running cannot commit on their own. */
  abort(...next: Next): void;
}

export interface Backend<Connection> {
  /** As in a `Session`. A statement in the background keeps a key, so it must not queue behind the user's work. */
  query(sql: string, values: Value[], inBackground: boolean): Promise<Rows>;
  /** What the core remembers about this store. */
  table(): Table;
  begin(): Promise<Transaction<Connection>>;
}

/** What completed work left. `result` is absent if it could not be kept. */
export interface Result {
  readonly head?: string | undefined;
  readonly result?: Uint8Array | undefined;
  /** Set for a reply. */
  readonly status?: number | undefined;
}

/** A failure that a driver has found by itself, with the SQLSTATE that the core knows it by. */
export class DriverFault {
  readonly code: string;
  readonly error: unknown;

  constructor(kind: "unreachable" | "aborted", error: unknown) {
    this.code = kind === "unreachable" ? "08001" : "25P02";
    this.error = error;
  }
}

type Refused = ["refused", code: string, retryAfter: number, detail: string | undefined];
export type Outcome =
  | ["done"]
  | ["run", claim: Claim, providerKey: string, rerun: boolean]
  | ["replay", head: string | undefined, result: Uint8Array | undefined]
  | ["changed", count: number]
  | ["unknown", page: [scope: string, key: string, providerKey: string, since: number][]];

type Action =
  | ["query" | "query-in-transaction", sql: string, values: Value[]]
  | ["sleep", milliseconds: number]
  | ["begin" | "probe" | "commit"]
  | ["rollback" | "abort", ...Next]
  | ["log-unknown", scope: string, key: string]
  | ["detach" | "finish", outcome: Outcome | Refused];

/** A longer timer fires at once. */
export const LONGEST_TIMER = 2 ** 31 - 1;

function errorFor([, code, retryAfter, detail]: Refused, last: unknown): Error {
  if (code === "idempotency_key_in_use") return new KeyInProgress(retryAfter);
  if (code === "idempotency_key_mismatch") return new KeyMismatch();
  if (code === "idempotency_outcome_unknown") return new OutcomeUnknown();
  const cause = detail === undefined ? last : new Error(detail, { cause: last });
  return code === "idempotency_not_recorded" ? new LeaseLost({ cause }) : new StoreUnavailable({ cause });
}

/** Some drivers are set to give a `bigint`. Every number in the table fits in a `number`. */
const columnsOf = (row: object): unknown[] =>
  Object.values(row).map((value) => (typeof value === "bigint" ? Number(value) : value));

/** Runs the machines of one claim, or of one call of a store. They share its transaction. */
export class Driver<Connection> {
  transaction: Transaction<Connection> | undefined;
  readonly #backend: Backend<Connection>;
  #lastError: unknown;

  constructor(backend: Backend<Connection>) {
    this.#backend = backend;
  }

  /** Gives the machine's outcome, or rejects with the error for its refusal. */
  run(machine: Machine): Promise<Outcome> {
    return new Promise((resolve, reject) => {
      const give = (outcome: Outcome | Refused): void =>
        outcome[0] === "refused" ? reject(errorFor(outcome, this.#lastError)) : resolve(outcome);
      // It may go on after it has given its outcome.
      outlive(this.#loop(machine, { give, isStopped: false }).catch(reject));
    });
  }

  /** Runs a machine that only the host waits for, and gives the function that stops it. */
  start(machine: Machine): () => void {
    const task: Task = { isStopped: false };
    outlive(this.#loop(machine, task));
    return () => {
      task.isStopped = true;
      task.wake?.();
    };
  }

  async #loop(machine: Machine, task: Task): Promise<void> {
    const table = this.#backend.table();
    let action: Action = machine.succeeded(table, [], 0, performance.now());
    try {
      while (action[0] !== "finish") {
        const answer = await this.#perform(action, task).then(
          (rows) => ({ rows }),
          (thrown) => ({ thrown }),
        );
        if (task.isStopped) return;
        if ("rows" in answer) {
          const { rows = [], changed = 0 } = answer.rows ?? {};
          action = machine.succeeded(table, rows.map(columnsOf), changed, performance.now());
        } else {
          const error = answer.thrown instanceof DriverFault ? answer.thrown.error : answer.thrown;
          if (task.give) this.#lastError = error;
          action = machine.failed(
            table,
            `${Object(answer.thrown).code}`,
            `${Object(error).message}`,
            performance.now(),
          );
        }
      }
      task.give?.(action[1]);
    } finally {
      machine.free();
    }
  }

  async #perform(action: Action, task: Task): Promise<Rows | undefined> {
    switch (action[0]) {
      case "query":
        return this.#backend.query(action[1], action[2], task.give === undefined);
      case "query-in-transaction":
        return this.#open().query(action[1], action[2]);
      case "begin":
        this.transaction = await this.#backend.begin();
        break;
      case "probe":
        await this.#open().probe(task.give === undefined);
        break;
      case "commit":
        await this.#open().commit();
        break;
      case "rollback":
        await this.transaction?.rollback(...(action.slice(1) as Next));
        this.transaction = undefined;
        break;
      case "abort":
        this.transaction?.abort(...(action.slice(1) as Next));
        break;
      case "sleep":
        await sleep(action[1], task);
        break;
      case "log-unknown": {
        const [scope, key, fix] = [action[1], action[2], UNKNOWN_FIX].map((text) => JSON.stringify(text));
        console.error(`ritenta event=outcome-unknown scope=${scope} key=${key} fix=${fix}`);
        break;
      }
      case "detach":
        task.give?.(action[1]);
        task.give = undefined;
    }
    return undefined;
  }

  #open(): Transaction<Connection> {
    if (this.transaction === undefined) throw new Error("the work has no transaction");
    return this.transaction;
  }
}

interface Task {
  /** Set while a caller waits for the outcome. */
  give?: ((outcome: Outcome | Refused) => void) | undefined;
  isStopped: boolean;
  wake?: () => void;
}

/** A sleep that no caller waits for does not keep Node from exiting. */
function sleep(delay: number, task: Task): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, Math.min(delay, LONGEST_TIMER));
    if (task.give === undefined) Object(timer).unref?.();
    task.wake = () => resolve(clearTimeout(timer));
  });
}
