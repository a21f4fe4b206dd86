/** Puts a clock in the place of the global timers, and runs it until no timer is left. */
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
  for (await new Promise(setImmediate); timers.size > 0; await new Promise(setImmediate)) {
    const next = [...timers].reduce((first, timer) => (timer.at < first.at ? timer : first));
    timers.delete(next);
    now = next.at;
    next.action();
  }
  return played;
}
