export type { Claim, Terms } from "./idempotency/claim.js";
export { drizzleStore } from "./idempotency/drizzle.js";
export {
  KeyInProgress,
  KeyMismatch,
  LeaseLost,
  OutcomeUnknown,
  ResultNotStored,
  StoreUnavailable,
} from "./idempotency/errors.js";
export { idempotentExpress } from "./idempotency/express.js";
export { idempotentFastify } from "./idempotency/fastify.js";
export { idempotentHono } from "./idempotency/hono.js";
export { claimOf, type IdempotentOptions, idempotent } from "./idempotency/http.js";
export { type OnceOptions, once } from "./idempotency/once.js";
export { type PostgresClient, postgresStore } from "./idempotency/postgres.js";
export { type SqliteDatabase, sqliteStore } from "./idempotency/sqlite.js";
export type { Store, UnknownKey } from "./idempotency/store.js";
