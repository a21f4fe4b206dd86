// The state behind a budget, a breaker, a pacer, a hedger or one target's bench.

import { type Clock, VIRTUAL } from "../base/clock.js";
import type { TargetFailure } from "../base/ending.js";
import { defaultClock } from "../base/timers.js";
import { badOption, checked } from "../errors.js";
import { type LimitsPart, limitsPart } from "../wasm/limits.js";
import { Cell, STATE } from "../wasm/register.js";
import type { Fleet } from "./fleet-type.js";
import type { Copies, Copyable } from "./keys.js";
import { FleetKey } from "./link.js";
import { WaitQueue } from "./queue.js";

/** In the order of the bits of `uses` in the wasm module. Five bits above each is that of its replica. */
export const ROLES = ["bench", "breaker", "budget", "pacer", "hedger"] as const;
export type Role = (typeof ROLES)[number];

export class Member extends Cell implements Copyable<Member> {
  readonly role: Role;
  readonly fleet: FleetKey | undefined;
  /** For a pacer, the calls that wait for it. */
  queue: WaitQueue | undefined;
  /** For a bench, the last failure of its target, which explains the bench to the calls that it refuses. */
  failure: TargetFailure | undefined;
  copies: Copies<Member> | undefined;
  /** The clock of the last run that used it, on which its state is shown. */
  clock: Pick<Clock, "now"> | undefined;
  /** Makes `changed` for this object and for its copies. */
  watch: ((member: Member, key: string | undefined) => () => void) | undefined;
  /** Called after each use. */
  changed: (() => void) | undefined;
  /** For a copy, the object that it was first copied from. */
  original: Member | undefined;
  /** The timer of its next message to its fleet, and whether the host has been asked to wait for that. */
  timer: { readonly due: number; readonly isAwaited: boolean } | undefined;
  readonly #bit: number;
  readonly #blank: Uint8Array;
  readonly #replica: Cell | undefined;

  constructor(role: Role, blank: Uint8Array, fleet?: FleetKey) {
    super(blank.slice());
    this.role = role;
    this.fleet = fleet;
    this.#bit = 1 << ROLES.indexOf(role);
    this.#blank = blank;
    this.#replica = fleet && new Cell(fleet.newReplica());
  }

  static of(role: "budget" | "breaker" | "pacer", options: { fleet?: Fleet | undefined }): Member {
    if (typeof options !== "object" || options === null || Array.isArray(options)) {
      throw badOption("the options", "must be an object", options);
    }
    const { fleet, ...settings } = options;
    const blank = checked(() => limitsPart().wasm[`${role}_new`](settings));
    return new Member(role, blank, FleetKey.of(fleet));
  }

  get members(): readonly Member[] {
    return [this];
  }

  copy(key: string): Member {
    const copy = new Member(this.role, this.#blank, this.fleet?.under(key));
    copy.original = this.original ?? this;
    copy.watch = this.watch;
    copy.changed = this.watch?.(copy, key);
    return copy;
  }

  /** The queue, for a call that is about to join it. */
  joinedQueue(): WaitQueue {
    this.queue ??= new WaitQueue();
    return this.queue;
  }

  now(): number {
    return (this.clock ?? defaultClock()).now();
  }

  /** Puts it in the registers of the caller's copy of the package, and gives their bits. */
  load(registers: LimitsPart): number {
    registers[this.role].load(this);
    if (this.#replica === undefined) return this.#bit;
    registers[`${this.role as Exclude<Role, "hedger">}Replica`].load(this.#replica);
    return this.#bit | (this.#bit << 5);
  }

  useClock(clock: Pick<Clock, "now"> | undefined): void {
    if (clock === this.clock) return;
    if (this.clock && VIRTUAL in this.clock) limitsPart().wasm.object_reset(this.load(limitsPart()));
    this.clock = clock;
  }

  view<Last>(): [retryAfter: number | undefined, count: number, last: Last] {
    const now = this.now();
    this.load(limitsPart());
    return limitsPart().wasm[`${this.role}_view`](now);
  }

  isIdle(): boolean {
    const now = this.now();
    return !this.queue?.size && limitsPart().wasm.object_is_idle(this.load(limitsPart()), now);
  }
}

export const memberOf = (object: { readonly [STATE]: unknown } | undefined): Member | undefined =>
  object?.[STATE] as Member | undefined;
