import * as Plot from "@observablehq/plot";
import { Policy, PolicyError } from "ritenta";
import { duration, unitFor } from "./durations.js";
import { type Herd, simulate } from "./herd.js";

const BLUE = "#2b62c9";
const FRAME = { marginLeft: 60, marginBottom: 36, marginTop: 24, style: "font-size: 12px" };
const JITTERS = ["none", "equal", "full", "decorrelated"];

const [SEEDS, MOST_WAITS] = [500, 30];

/** The waits of a run in which every attempt fails at once with a failure of this class. */
function waitsOfClass(policy: Policy, name: string, seed: number): number[] {
  const [run, waits] = [policy.start({ seed }), [] as number[]];
  for (let now = 0; waits.length < MOST_WAITS && run.next(now).action === "attempt"; ) {
    const step = run.record({ kind: "refused", class: name }, now);
    if (step.action !== "wait") break;
    waits.push(step.delay);
    now += Math.ceil(step.delay);
  }
  return waits;
}

function waitsChart(waitsFor: (seed: number) => number[], width: number, height: number): Element | undefined {
  const points = (waits: number[]) => waits.map((wait, index) => ({ after: index + 1, wait }));
  const runs = Array.from({ length: SEEDS }, (_, seed) => points(waitsFor(seed)));
  const all = runs.flat();
  if (all.length === 0) return undefined;
  const [unit, length] = unitFor(Math.max(...all.map(({ wait }) => wait)));
  const places = [...new Set(all.map(({ after }) => after))];
  const isCrowded = places.length * 24 > width;
  const ticks = isCrowded ? places.filter((after) => after % 5 === 0) : places;
  return Plot.plot({
    ...FRAME,
    width,
    height,
    x: { type: "band", label: "After failed attempt", padding: isCrowded ? 0.15 : 0.4, ticks },
    y: {
      label: "Wait",
      grid: true,
      zero: true,
      nice: true,
      transform: (wait) => wait / length,
      tickFormat: (tick) => `${tick} ${unit}`,
    },
    marks: [
      Plot.ruleY([0]),
      Plot.barY(all, Plot.groupX({ y1: "min", y2: "max" }, { x: "after", y: "wait", fill: "#b9cdf3" })),
      Plot.dot(runs[0], { x: "after", y: "wait", fill: BLUE, title: (point) => duration(point.wait) }),
    ],
  });
}

/** One chart for the policy's own schedule, and one for each of its classes. */
export function waitsCharts(policy: Policy, width: number): (Element | string)[] {
  const own = waitsChart((seed) => policy.schedule({ seed, limit: MOST_WAITS }), width, 260);
  const classes = Object.keys(policy.toJSON().classes ?? {}).flatMap((name) => [
    Object.assign(document.createElement("h3"), { textContent: `Class ${name}` }),
    waitsChart((seed) => waitsOfClass(policy, name, seed), width, 180) ?? "This class never waits.",
  ]);
  return [own ?? "This policy never waits.", ...classes];
}

/** The policy under another jitter, unless its other options rule that one out. */
function withJitter(policy: Policy, jitter: string): Policy | undefined {
  try {
    return new Policy({ ...policy.toJSON(), jitter });
  } catch (error) {
    if (error instanceof PolicyError) return undefined;
    throw error;
  }
}

function herdChart(jitter: string, { writes, time, gaveUp }: Herd, width: number): Element {
  const [unit, length] = unitFor(time);
  const summary = `${jitter}: ${writes.length} writes in ${duration(time)}, ${gaveUp} gave up`;
  const bins = { x: (at: number) => at / length, thresholds: Math.min(100, width / 8), fill: BLUE };
  return Plot.plot({
    ...FRAME,
    width,
    height: 90,
    marginLeft: 40,
    marginRight: 28,
    marginTop: 8,
    marginBottom: 22,
    x: { label: null, tickFormat: (tick) => `${tick} ${unit}`, ticks: width / 90 },
    y: { label: null, ticks: 2, insetTop: 14, grid: true },
    marks: [
      Plot.rectY(writes, Plot.binX<Plot.RectYOptions>({ y: "count" }, bins)),
      Plot.ruleY([0]),
      Plot.text([summary], { frameAnchor: "top-right", fontSize: 11 }),
    ],
  });
}

/** One chart for each jitter. A herd with none can take a hundred times as long, so they share no axis. */
export function herdCharts(policy: Policy, clients: number, width: number): Element[] {
  return [...new Set([...JITTERS, policy.toJSON().jitter ?? "none"])].flatMap((jitter) => {
    const variant = withJitter(policy, jitter);
    return variant ? [herdChart(jitter, simulate(variant, clients, 1), width)] : [];
  });
}
