import type { Duration } from "./base/option-types.js";
import { badOption, PolicyError } from "./errors.js";
import type { Fleet } from "./limits/fleet-type.js";

export type { Fleet };

/** A client of ioredis, node-redis or @upstash/redis, for one server or a cluster. */
export interface RedisClient {
  eval(...parts: never[]): PromiseLike<unknown>;
}

export interface FleetOptions {
  /** How long an attempt waits for Redis before it goes on with its share of the limits. By default 250 ms. */
  timeout?: Duration | undefined;
}

/** A client's first message carries the script, so that a new process needs no second round trip to load it. */
const loaded = new WeakSet<object>();

type Command = (...parts: unknown[]) => PromiseLike<unknown>;

/** Each client takes the key and the argument of a script in its own way. */
function callerFor(
  client: object,
): (command: "eval" | "evalsha", script: string, key: string, text: string) => PromiseLike<unknown> {
  const call = (name: string, ...parts: unknown[]) => (Reflect.get(client, name) as Command).apply(client, parts);
  if ("defineCommand" in client) return (command, script, key, text) => call(command, script, 1, key, text);
  if (!("evalSha" in client)) return (command, script, key, text) => call(command, script, [key], [text]);
  return (command, script, key, text) =>
    call(command === "eval" ? command : "evalSha", script, { keys: [key], arguments: [text] });
}

/** The sockets of ioredis that were in use before their client was told to close. */
const usedSockets = new WeakSet<object>();

/**
 * ioredis still writes commands after `quit`. Redis has hung up by then, and the broken write can make `quit` reject.
 * Its flag may stay set when the client connects again, so it counts only for a socket that was in use before.
 */
function isClosing(client: object): boolean {
  const { manuallyClosing, stream } = Object(client);
  if (manuallyClosing === false && stream) usedSockets.add(stream);
  return manuallyClosing === true && usedSockets.has(stream);
}

/**
 * State on Redis or Valkey for a `Pacer`, a `Budget`, a `Breaker` or `Targets`. Objects whose fleets have one name
 * are one object, in any process and language. The client stays yours to connect and to close.
 */
export function redisFleet(client: RedisClient, name: string, options: FleetOptions = {}): Fleet {
  if (typeof client?.eval !== "function") {
    throw badOption("client", "must be a client of ioredis, node-redis or @upstash/redis", client);
  }
  if (typeof name !== "string" || name === "") throw badOption("name", "must be text of 1 to 256 bytes", name);
  const { timeout, ...unknown } = options;
  for (const option in unknown)
    throw new PolicyError(`${option} is not an option; the only one here is timeout`, option);
  const call = callerFor(client);
  return {
    name,
    timeout,
    client,
    shardOf(slot) {
      // In turn: ioredis, and node-redis.
      const shard = Reflect.get(client, "slots")?.[slot];
      return shard?.[0] ?? shard?.master?.address;
    },
    async run(key, message) {
      if (isClosing(client)) throw new Error("the client has been told to close");
      try {
        if (loaded.has(client)) return await call("evalsha", FLEET_SCRIPT_SHA, key, message);
      } catch (error) {
        if (!String(error).includes("NOSCRIPT")) throw error;
      }
      const answer = await call("eval", FLEET_SCRIPT, key, message);
      loaded.add(client);
      return answer;
    },
  };
}
