import { retry } from "ritenta";
import { withVirtualClock } from "ritenta/testing";
import { expect, test, vi } from "vitest";

const flaky = () => vi.fn().mockRejectedValueOnce(new Error("down")).mockResolvedValue("ok");

vi.useFakeTimers();

test("Vitest's fake timers drive a wait", async () => {
  const operation = flaky();
  const result = retry(operation, { delays: ["1h"] });
  await vi.advanceTimersByTimeAsync(3_599_999);
  expect(operation).toHaveBeenCalledTimes(1);
  await vi.advanceTimersByTimeAsync(1);
  expect(await result).toBe("ok");
  expect(globalThis[Symbol.for("ritenta.registry.3")].loader).toBe("inline");
});

test("the virtual clock runs while timers are fake", () =>
  withVirtualClock(async (clock) => {
    await retry(flaky(), { delays: ["1h"] });
    expect(clock.waits).toEqual([3_600_000]);
  }));
