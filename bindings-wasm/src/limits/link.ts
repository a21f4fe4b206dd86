// Carrying messages to a fleet, without ever waiting for it longer than its timeout.

import { badOption, checked } from "../errors.js";
import { registry } from "../registry.js";
import { callHook, type Logger, write } from "../telemetry/events.js";
import { typeNameOf } from "../telemetry/type-name.js";
import { limitsPart } from "../wasm/limits.js";
import { Cell } from "../wasm/register.js";
import { Backlog } from "./backlog.js";
import type { Fleet } from "./fleet-type.js";

/** The timeout passes in slices. A blocked event loop then uses up only one, and is not taken for a silent store. */
const SLICES = 5;

/** What is known of one server, or of one shard of a cluster. */
class Link extends Cell {
  readonly backlog = new Backlog(limitsPart().wasm.most_questions());
  /** Where the start of an outage was logged, so that its end is logged there too. */
  logger: Logger = console;
}

/** What all the fleets of one client share. */
interface Client {
  readonly id: number;
  readonly links: Map<string | undefined, Link>;
}

const clients = new WeakMap<object, Client>();

/** Redis's own word for an error, such as WRONGPASS, or the system's. The rest of a message may hold a password. */
function causeOf(error: unknown): string {
  const { code, message } = Object(error);
  return [code, message].map((text) => /^[A-Z_]{3,}\b/.exec(String(text))?.[0]).find(Boolean) ?? `${typeNameOf(error)}`;
}

/** One key in Redis, and the way to it. */
export class FleetKey {
  readonly #fleet: Fleet;
  readonly #client: Client;
  readonly #slot: number;
  readonly #key: string;
  readonly #timeout: number;

  private constructor(fleet: Fleet, key: string, timeout: number) {
    this.#client = clients.get(fleet.client) ?? { id: registry.calls++, links: new Map() };
    clients.set(fleet.client, this.#client);
    this.#fleet = fleet;
    this.#slot = limitsPart().wasm.fleet_slot_of(key);
    this.#key = key;
    this.#timeout = timeout;
  }

  static of(fleet: Fleet | null | undefined): FleetKey | undefined {
    if (fleet == null) return undefined;
    if (typeof fleet.run !== "function")
      throw badOption("fleet", 'must come from redisFleet of "ritenta/redis"', fleet);
    const [key, timeout] = checked(() => limitsPart().wasm.fleet_settings(fleet.name, fleet.timeout));
    return new FleetKey(fleet, key, timeout);
  }

  under(key: string): FleetKey {
    return new FleetKey(this.#fleet, limitsPart().wasm.fleet_key_of(this.#key, key), this.#timeout);
  }

  newReplica(): Uint8Array {
    return limitsPart().wasm.replica_new(this.#client.id, this.#key);
  }

  /** As `send`, for a call's question, which waits until few enough others are on their way. */
  ask(question: () => string | undefined, logger: Logger | undefined): Promise<string | undefined> | undefined {
    return this.#link().backlog.add(() => this.send(question, logger));
  }

  /**
   * Gives nothing if the store is away, and then does not ask for the message. Otherwise it gives the reply, or
   * `undefined` if none comes that can be used. A message in the background may fail only because the program has
   * closed its client, so that is no sign of trouble.
   */
  send(
    message: () => string | undefined,
    logger: Logger | "background" | undefined,
  ): Promise<string | undefined> | undefined {
    const [{ wasm, link: register }, link, sent] = [limitsPart(), this.#link(), performance.now()];
    register.load(link);
    const timeout: number | undefined = wasm.link_may_send(this.#timeout, sent);
    const text = timeout === undefined ? undefined : message();
    if (timeout === undefined || text === undefined) return undefined;
    return this.#run(text, timeout, logger === "background").then(([reply, cause]) => {
      if (cause !== undefined && logger === "background") return undefined;
      register.load(link);
      const event = wasm.link_record(cause === undefined, sent, performance.now());
      if (event === undefined) return reply;
      if (typeof logger === "object") link.logger = logger;
      callHook("logger", () => write(link.logger, cause ? "warn" : "info", { event, fleet: this.#fleet.name, cause }));
      return reply;
    });
  }

  /** A cluster may move a slot, so its shard is looked up each time. */
  #link(): Link {
    const [{ links }, shard] = [this.#client, this.#fleet.shardOf?.(this.#slot)];
    const link = links.get(shard) ?? new Link(limitsPart().wasm.link_new());
    links.set(shard, link);
    return link;
  }

  async #run(
    message: string,
    timeout: number,
    isBackground: boolean,
  ): Promise<[reply?: string | undefined, cause?: string]> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const late = new Promise<undefined>((resolve) => {
      const wait = (slices: number): void => {
        timer = slices > 0 ? setTimeout(wait, timeout / SLICES, slices - 1) : void resolve(undefined);
        if (isBackground) Object(timer).unref?.();
      };
      wait(SLICES);
    });
    try {
      const reply = await Promise.race([this.#fleet.run(this.#key, message), late]);
      if (reply === undefined) return [undefined, "timeout"];
      return limitsPart().wasm.is_reply(String(reply)) ? [String(reply)] : [undefined, "unreadable"];
    } catch (error) {
      return [undefined, causeOf(error)];
    } finally {
      clearTimeout(timer);
    }
  }
}
