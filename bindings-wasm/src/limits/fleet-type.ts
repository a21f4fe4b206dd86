import type { Duration } from "../base/option-types.js";

/** State that many processes share. It comes from `redisFleet` in `ritenta/redis`. */
export interface Fleet {
  readonly name: string;
  /** How long an attempt waits for the store before it goes on with its share of the limits. */
  readonly timeout: Duration | undefined;
  /** @internal Fleets with one client lose and find their store together. */
  readonly client: object;
  /** @internal For a cluster, the address of the shard that has this slot, once the client knows it. */
  shardOf?(slot: number): string | undefined;
  /** @internal Runs the fleet's script on one key, with one argument. */
  run(key: string, message: string): PromiseLike<unknown>;
}
