import * as Plot from "@observablehq/plot";
import { Policy, PolicyError } from "ritenta";
import { duration, unitFor } from "./durations.js";
import { simulate } from "./herd.js";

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

export function herdChart(policy: Policy, clients: number, width: number): Element {
  const jitters = new Set([...JITTERS, policy.toJSON().jitter ?? "none"]);
  const herds = [...jitters].flatMap((jitter) => {
    const variant = withJitter(policy, jitter);
    return variant ? [{ jitter, ...simulate(variant, clients, 1) }] : [];
  });
  const summary = (herd: (typeof herds)[number]): string =>
    `${herd.jitter}: ${herd.writes.length} writes in ${duration(herd.time)}, ${herd.gaveUp} gave up`;
  const [unit, length] = unitFor(Math.max(...herds.map(({ time }) => time)));
  return Plot.plot({
    ...FRAME,
    width,
    height: 300,
    marginLeft: 40,
    marginRight: 28,
    x: { label: "Time", tickFormat: (tick) => `${tick} ${unit}`, ticks: width / 90 },
    y: { label: "Writes at the server", ticks: 2, insetTop: 14, grid: true },
    fy: { axis: null, domain: herds.map((herd) => herd.jitter), padding: 0.15 },
    marks: [
      Plot.rectY(
        herds.flatMap(({ jitter, writes }) => writes.map((at) => ({ jitter, at: at / length }))),
        Plot.binX<Plot.RectYOptions>(
          { y: "count" },
          { x: "at", fy: "jitter", thresholds: Math.min(100, width / 8), fill: BLUE },
        ),
      ),
      Plot.ruleY([0]),
      Plot.text(herds, { fy: "jitter", text: summary, frameAnchor: "top-right", fontSize: 11 }),
    ],
  });
}
