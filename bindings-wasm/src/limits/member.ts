// The state behind a budget, a breaker, a pacer, a hedger or one target's bench.
import { defaultClock } from "../call/timers.js";
import { badOption, checked } from "../errors.js";
import type { Clock } from "../policy/clock.js";
import { core } from "../wasm/instance.js";
import { Cell, STATE } from "../wasm/register.js";
import type { Fleet } from "./fleet-type.js";
import { Link } from "./link.js";

export type Role = "budget" | "breaker" | "pacer" | "hedger" | "bench";

/** The calls that sleep in a pacer's line, in the order that they joined it. */
export class Line extends Set<{ wake(): void }> {
  wakeFirst(): void {
    this.values().next().value?.wake();
  }
}

export class Member extends Cell {
  readonly role: Role;
  readonly link: Link | undefined;
  readonly line = new Line();
  /** The clock of the last run that used it, on which its state is shown. */
  clock: Pick<Clock, "now"> | undefined;
  /** Called after each use. */
  changed: (() => void) | undefined;

  constructor(role: Role, bytes: Uint8Array, link?: Link) {
    super(bytes);
    this.role = role;
    this.link = link;
  }

  static of(role: "budget" | "breaker" | "pacer", options: { fleet?: Fleet | undefined }): Member {
    if (typeof options !== "object" || options === null || Array.isArray(options)) {
      throw badOption("the options", "must be an object", options);
    }
    const { fleet, ...settings } = options;
    return new Member(
      role,
      checked(() => core().wasm[`${role}_new`](settings)),
      Link.of(fleet),
    );
  }

  view<Last>(): [retryAfter: number | undefined, count: number, last: Last] {
    const now = (this.clock ?? defaultClock()).now();
    core()[this.role].load(this);
    return core().wasm[`${this.role}_view`](now);
  }
}

/** The state of a public object, if it is one of this role. */
export function stateOf(object: unknown, role: string): Member | undefined {
  const state = (object as { [STATE]?: Member } | null | undefined)?.[STATE];
  return state?.role === role ? state : undefined;
}
