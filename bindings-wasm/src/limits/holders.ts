// Taking back what a dead call holds. An edge runtime drops all the tasks and timers of a request whose client has
// left, and tells nobody. So each call there keeps a timer going, and one whose timer is overdue counts as dead.

import { startBackgroundTimer } from "../base/timers.js";

const BEAT = 250;
const OVERDUE = 1000;

export interface Holder {
  /** Sends what its objects owe their fleets, since the timer for that may have been another request's. */
  renew(): void;
  forfeit(): void;
}

/** When each was last seen alive, the oldest first. */
const holders = new Map<Holder, number>();

export function reclaim(): void {
  const now = performance.now();
  for (const [holder, seenAt] of holders) {
    if (now - seenAt < OVERDUE) return;
    holders.delete(holder);
    holder.forfeit();
  }
}

/** Watches a call until it is over. Gives the function to call then, which only the call's own request may do. */
export function watch(holder: Holder): () => void {
  let cancel: () => void;
  const beat = (): void => {
    const seenAt = performance.now();
    holders.delete(holder);
    holders.set(holder, seenAt);
    cancel = startBackgroundTimer(BEAT, () => {
      // If this timer is late itself, the thread was busy, and the others are about to fire.
      const isOnTime = performance.now() - seenAt < 2 * BEAT;
      beat();
      if (isOnTime) reclaim();
      holder.renew();
    });
  };
  beat();
  return () => {
    holders.delete(holder);
    cancel();
  };
}
