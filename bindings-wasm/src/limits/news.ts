// What an object tells its fleet apart from any call's question. The core says when there is something to tell.
import { outlive } from "../base/host.js";
import { startBackgroundTimer } from "../base/timers.js";
import { limitsPart } from "../wasm/limits.js";
import type { Member } from "./member.js";

/** Sends one message, and says whether the object now shows the fleet's state. */
export async function exchange(member: Member, purpose: "read" | "reset" | "background"): Promise<boolean> {
  const [{ wasm }, sent] = [limitsPart(), member.now()];
  const message = (): string => wasm.object_message(member.load(limitsPart()), purpose === "reset", sent, Date.now());
  const sending = member.fleet?.send(message, purpose === "background" ? purpose : undefined);
  if (sending === undefined) wasm.object_postpone(member.load(limitsPart()), sent);
  const reply = await sending;
  if (reply === undefined) return false;
  const now = member.now();
  wasm.object_absorb(member.load(limitsPart()), reply, now - sent, now);
  member.changed?.();
  tell(member);
  return true;
}

/** Sends the object's news if that is due, and sets a timer for what is not. */
export function tell(member: Member): void {
  if (member.fleet === undefined) return;
  const now = member.now();
  const next = (): number | undefined => limitsPart().wasm.object_next_message(member.load(limitsPart()), now);
  if (next() === 0) outlive(exchange(member, "background"));
  const delay = next();
  if (delay === undefined) return;
  const isOwed = limitsPart().wasm.object_owes_message(member.load(limitsPart()));
  // A timer is never cancelled, since it may be another request's. One that is overdue may have died with its request.
  const { timer } = member;
  if (timer && now <= timer.due && timer.due <= now + delay && (timer.isAwaited || !isOwed)) return;
  const own = { due: now + delay, isAwaited: isOwed };
  member.timer = own;
  const told = new Promise<void>((resolve) => {
    startBackgroundTimer(delay, () => {
      if (member.timer === own) {
        member.timer = undefined;
        tell(member);
      }
      resolve();
    });
  });
  if (isOwed) outlive(told);
}

/** Gives a pacer's copy what its original knows of the fleet's size, and has the original keep that up to date. */
export function sharePeers(copy: Member): void {
  const { original } = copy;
  if (original?.fleet === undefined) return;
  const { wasm } = limitsPart();
  original.useClock(copy.clock);
  const now = original.now();
  const count = wasm.pacer_count_peers(original.load(limitsPart()), now);
  wasm.pacer_set_peers(copy.load(limitsPart()), count);
  tell(original);
}
