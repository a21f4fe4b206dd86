const { classifyError, reportOf, retry } = require("ritenta");
const { withVirtualClock } = require("ritenta/testing");

test("Jest's fake timers drive attempt timeouts and waits up to a deadline", async () => {
  jest.useFakeTimers();
  const result = retry(() => new Promise(() => {}), {
    attemptTimeout: "10m",
    delays: ["15m"],
    maxAttempts: 9,
    deadline: "1h",
  });
  const report = result.catch(reportOf);
  await jest.runAllTimersAsync();
  expect(await report).toMatchObject({ reason: "deadline", attempts: 3, elapsed: 3_600_000 });
  expect(globalThis[Symbol.for("ritenta.registry.3")].loader).toBe("inline");
  jest.useRealTimers();
});

test("an error from outside Jest's realm is understood, and the virtual clock records the waits", () =>
  withVirtualClock(async (clock) => {
    const error = await retry(() => fetch(process.env.DEAD_URL), { delays: ["30s", "2m"] }).catch((thrown) => thrown);
    expect([classifyError(error).kind, ...clock.waits]).toEqual(["refused", 30_000, 120_000]);
  }));
