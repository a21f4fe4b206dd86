import type { Duration } from "../policy/option-types.js";

/** State that many processes share. It comes from `redisFleet` in `ritenta/redis`. */
export interface Fleet {
  readonly name: string;
  /** How long an attempt waits for the store before it goes on with local state. */
  readonly timeout: Duration | undefined;
  /** @internal Runs the fleet's script on one key, with one argument. */
  run(key: string, question: string): PromiseLike<unknown>;
}
