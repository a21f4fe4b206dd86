// Carrying the call machine's questions to a fleet, without ever waiting for it longer than its timeout.
import { typeNameOf } from "../classify/describe.js";
import { badOption, checked } from "../errors.js";
import { callHook, type Logger, write } from "../telemetry/events.js";
import { core } from "../wasm/instance.js";
import { Cell } from "../wasm/register.js";
import type { Fleet } from "./fleet-type.js";

/** The timeout passes in slices. A blocked event loop then uses up only one, and is not taken for a silent store. */
const SLICES = 5;

const links = new WeakMap<object, Link>();

export class Link {
  readonly #fleet: Fleet;
  readonly #key: string;
  readonly #timeout: number;
  readonly #cell: Cell;

  private constructor(fleet: Fleet) {
    const [bytes, key, timeout] = checked(() => core().wasm.link_new(fleet.name, fleet.timeout));
    [this.#fleet, this.#key, this.#timeout, this.#cell] = [fleet, key, timeout, new Cell(bytes)];
  }

  static of(fleet: Fleet | null | undefined): Link | undefined {
    if (fleet == null) return undefined;
    if (typeof fleet.run !== "function")
      throw badOption("fleet", 'must come from redisFleet of "ritenta/redis"', fleet);
    const link = links.get(fleet) ?? new Link(fleet);
    links.set(fleet, link);
    return link;
  }

  /** The fleet's answer, or `undefined` if it gave none that can be used. It never rejects. */
  async ask(question: string, logger: Logger | undefined): Promise<string | undefined> {
    const { wasm, link } = core();
    link.load(this.#cell);
    if (!wasm.link_may_send(performance.now())) return undefined;
    let answer: string | undefined;
    let trouble: string | undefined;
    let timer: ReturnType<typeof setTimeout> | undefined;
    try {
      const late = new Promise<never>((_, reject) => {
        const wait = (slices: number): void => {
          if (slices > 0) timer = setTimeout(wait, this.#timeout / SLICES, slices - 1);
          else reject(new DOMException("The fleet did not answer", "TimeoutError"));
        };
        wait(SLICES);
      });
      const reply = String(await Promise.race([this.#fleet.run(this.#key, question), late]));
      if (wasm.is_answer(reply)) answer = reply;
      else trouble = "UnreadableState";
    } catch (error) {
      trouble = typeNameOf(error);
    } finally {
      clearTimeout(timer);
    }
    link.load(this.#cell);
    const event = wasm.link_record(answer !== undefined, performance.now());
    const fields = { event, fleet: this.#fleet.name, error_type: trouble };
    if (event) callHook("logger", () => write(logger ?? console, trouble ? "warn" : "info", fields));
    return answer;
  }
}
