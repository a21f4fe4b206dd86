import { LIMITS, type Limits } from "../call/limits.js";
import { badOption } from "../errors.js";
import { limitsPart } from "../wasm/limits.js";
import { STATE } from "../wasm/register.js";
import { Copies } from "./keys.js";
import { limits } from "./limits.js";
import type { Member } from "./member.js";
import { exchange } from "./news.js";

/** Present in the snapshot of an object that has a fleet. While that is away, the rest is this process's view. */
export interface FleetStatus {
  readonly fleet?: "connected" | "away";
}

/** What a `Pacer`, a `Breaker`, a `Budget` and `Targets` have in common. */
export abstract class Shared<View> {
  /** @internal A copy's state is looked up at each use, since it may have been forgotten and made anew. */
  declare protected source: () => unknown;

  /** @internal */
  protected abstract view(): View;

  /** An object with the same settings and its own state, also in the fleet. The key may be a secret. */
  of(key: string): this {
    if (typeof key !== "string") throw badOption("key", "must be text", key);
    const copy: this = Object.create(Object.getPrototypeOf(this));
    copy.source = () => Copies.of(this.source() as Member, key);
    return copy;
  }

  /** Its state as plain data, as its fleet has it now. */
  async snapshot(): Promise<View & FleetStatus> {
    const isShown = await exchangeAll(this.source() as Member, "read");
    return { ...this.view(), ...(isShown !== undefined && { fleet: isShown ? "connected" : "away" }) };
  }

  /** Clears all that it has counted or learned, also in its fleet. Attempts in flight keep their places. */
  async reset(): Promise<void> {
    const state = this.source() as Member;
    for (const member of state.members) limitsPart().wasm.object_reset(member.load(limitsPart()));
    const isCleared = await exchangeAll(state, "reset");
    for (const member of state.members) {
      member.changed?.();
      member.queue?.moveUp(undefined);
    }
    if (isCleared === false) throw new Error("The fleet did not answer, so only this process's state was reset");
  }

  /** @internal */
  get [STATE](): unknown {
    return this.source();
  }

  /** @internal */
  get [LIMITS](): Limits {
    return limits;
  }
}

/** Gives nothing for an object with no fleet. */
async function exchangeAll({ members }: Member, purpose: "read" | "reset"): Promise<boolean | undefined> {
  const shared = members.filter(({ fleet }) => fleet !== undefined);
  const answers = await Promise.all(shared.map((member) => exchange(member, purpose)));
  return shared.length > 0 ? answers.every(Boolean) : undefined;
}
