// AWS's comparison of jitters, repeated with Ritenta's policies.

import * as Plot from "@observablehq/plot";
import { Policy, type PolicyOptions } from "ritenta";
import { simulate } from "./herd.js";

export interface Mean {
  calls: number;
  time: number;
}

export interface Row {
  name: string;
  ours: Mean;
  aws: Mean;
}

const CLIENTS = 100;

/** AWS's figures are the means of 1,000 runs of aws-samples/aws-arch-backoff-simulator at 66cb169. */
const STRATEGIES: [name: string, options: PolicyOptions, aws: Mean][] = [
  ["No backoff", { initialDelay: 0 }, { calls: 2423, time: 2028 }],
  ["Exponential", { initialDelay: 10, jitter: "none" }, { calls: 1856, time: 63426 }],
  ["Equal jitter", { initialDelay: 10, jitter: "equal" }, { calls: 812, time: 6591 }],
  ["Full jitter", { initialDelay: 10, jitter: "full" }, { calls: 796, time: 4887 }],
  ["Decorrelated", { initialDelay: 5, jitter: "decorrelated" }, { calls: 1001, time: 4566 }],
];

export function contention(runs: number): Row[] {
  return STRATEGIES.map(([name, options, aws]) => {
    const policy = new Policy({ maxAttempts: "unlimited", maxDelay: "2s", ...options });
    const ours = { calls: 0, time: 0 };
    for (let seed = 1; seed <= runs; seed++) {
      const herd = simulate(policy, CLIENTS, seed);
      ours.calls += herd.writes.length / runs;
      ours.time += herd.time / runs;
    }
    return { name, ours, aws };
  });
}

export function contentionPlot(rows: Row[], document: Document): Element {
  const [ours, aws] = [rows.map((row) => ({ ...row.ours, name: row.name })), rows.map((row) => row.aws)];
  return Plot.plot({
    document,
    height: 340,
    inset: 16,
    marginBottom: 40,
    marginLeft: 50,
    marginTop: 30,
    grid: true,
    x: { type: "log", domain: [1500, 150000], label: "Time until all are done (ms). Dots: Ritenta. Rings: AWS." },
    y: { domain: [0, 2600], label: "Write calls" },
    marks: [
      Plot.dot(aws, { x: "time", y: "calls", r: 7, stroke: "#556070" }),
      Plot.dot(ours, { x: "time", y: "calls", r: 4, fill: "#2b62c9" }),
      ...ours.map((mean) =>
        Plot.text([mean], { x: "time", y: "calls", text: "name", dy: mean.name === "Full jitter" ? 18 : -16, dx: 14 }),
      ),
    ],
  });
}
