import * as Plot from "@observablehq/plot";
import { Policy, PolicyError } from "ritenta";
import { duration } from "./durations.js";
import { simulate } from "./herd.js";

const BLUE = "#2b62c9";
const FRAME = { width: 520, marginLeft: 60, marginBottom: 36, marginTop: 24, style: "font-size: 11px" };
const JITTERS = ["none", "equal", "full", "decorrelated"];

export function waitsChart(policy: Policy): Element | string {
  const runs = Array.from({ length: 500 }, (_, seed) => policy.schedule({ seed, limit: 30 }));
  const points = (waits: number[]) => waits.map((wait, index) => ({ after: index + 1, wait }));
  const all = runs.flatMap(points);
  if (all.length === 0) return "This policy never waits.";
  return Plot.plot({
    ...FRAME,
    height: 260,
    x: { type: "band", label: "After failed attempt", padding: 0.4 },
    y: { label: "Wait", grid: true, zero: true, nice: true, tickFormat: duration },
    marks: [
      Plot.ruleY([0]),
      Plot.barY(all, Plot.groupX({ y1: "min", y2: "max" }, { x: "after", y: "wait", fill: "#b9cdf3" })),
      Plot.dot(points(runs[0] ?? []), { x: "after", y: "wait", fill: BLUE, title: (point) => duration(point.wait) }),
    ],
  });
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

export function herdChart(policy: Policy, clients: number): Element {
  const jitters = new Set([...JITTERS, policy.toJSON().jitter ?? "none"]);
  const herds = [...jitters].flatMap((jitter) => {
    const variant = withJitter(policy, jitter);
    return variant ? [{ jitter, ...simulate(variant, clients, 1) }] : [];
  });
  const summary = (herd: (typeof herds)[number]): string =>
    `${herd.jitter}: ${herd.writes.length} writes in ${duration(herd.time)}, ${herd.gaveUp} gave up`;
  return Plot.plot({
    ...FRAME,
    height: 300,
    marginLeft: 40,
    x: { label: "Time", tickFormat: duration, ticks: 6 },
    y: { label: "Writes at the server", ticks: 2, insetTop: 14, grid: true },
    fy: { axis: null, domain: herds.map((herd) => herd.jitter), padding: 0.15 },
    marks: [
      Plot.rectY(
        herds.flatMap(({ jitter, writes }) => writes.map((at) => ({ jitter, at }))),
        Plot.binX<Plot.RectYOptions>({ y: "count" }, { x: "at", fy: "jitter", thresholds: 100, fill: BLUE }),
      ),
      Plot.ruleY([0]),
      Plot.text(herds, { fy: "jitter", text: summary, frameAnchor: "top-right", fontWeight: 600 }),
    ],
  });
}
