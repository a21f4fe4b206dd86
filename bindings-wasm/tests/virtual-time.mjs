/** Puts a clock in the place of the global timers, and runs it until the play is over and no timer is left. */
export async function inVirtualTime(t, play) {
  let now = 0;
  const timers = new Set();
  t.mock.method(globalThis, "setTimeout", (action, delay) => {
    const timer = { action, at: now + delay };
    timers.add(timer);
    return timer;
  });
  t.mock.method(globalThis, "clearTimeout", (timer) => timers.delete(timer));
  const sleep = (delay) => new Promise((resolve) => setTimeout(resolve, delay));
  const played = play({ now: () => now, sleep });
  let isOver = false;
  void Promise.allSettled([played]).then(() => {
    isOver = true;
  });
  for (await new Promise(setImmediate); timers.size > 0 || !isOver; await new Promise(setImmediate)) {
    // Reading a form takes real turns of the event loop, and no timer.
    if (timers.size === 0) continue;
    const next = [...timers].reduce((first, timer) => (timer.at < first.at ? timer : first));
    timers.delete(next);
    now = next.at;
    next.action();
  }
  return played;
}
