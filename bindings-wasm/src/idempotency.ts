export type { Claim, Terms } from "./idempotency/claim.js";
export { KeyInProgress, KeyMismatch, LeaseLost, ResultNotStored, StoreUnavailable } from "./idempotency/errors.js";
export { claimOf, type IdempotentOptions, idempotent } from "./idempotency/http.js";
export { type OnceOptions, once } from "./idempotency/once.js";
export { type PostgresClient, postgresStore } from "./idempotency/postgres.js";
export { type SqliteDatabase, sqliteStore } from "./idempotency/sqlite.js";
export type { Store } from "./idempotency/store.js";
