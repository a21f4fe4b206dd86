// What an object tells its fleet apart from any call's question. The core says when there is something to tell.
import { startBackgroundTimer } from "../base/timers.js";
import { limitsPart } from "../wasm/limits.js";
import type { Member } from "./member.js";

/** Sends one message, and says whether the object now shows the fleet's state. */
export async function exchange(member: Member, purpose: "read" | "reset" | "background"): Promise<boolean> {
  const [{ wasm }, sent] = [limitsPart(), member.now()];
  const message = (): string => wasm.object_message(member.load(limitsPart()), purpose === "reset", sent);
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
  if (next() === 0) void exchange(member, "background");
  const delay = next();
  if (member.timer && delay !== undefined && member.timer.due <= now + delay) return;
  member.timer?.cancel();
  member.timer = undefined;
  if (delay === undefined) return;
  const cancel = startBackgroundTimer(delay, () => {
    member.timer = undefined;
    tell(member);
  });
  member.timer = { due: now + delay, cancel };
}
