// Interleaved rounds, and their results as Markdown.
import { execFileSync } from "node:child_process";

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Takes each measurement once a round, in a new order each time, and gives their medians by name. */
export async function interleave(rounds, measurements) {
  const entries = Object.entries(measurements).map(([name, measure]) => ({ name, measure, samples: [] }));
  for (let round = 0; round < rounds; round++) {
    const order = entries.map((entry) => [Math.random(), entry]).sort(([a], [b]) => a - b);
    for (const [, { measure, samples }] of order) samples.push(await measure());
  }
  return Object.fromEntries(entries.map(({ name, samples }) => [name, median(samples)]));
}

export async function timed(action) {
  const start = performance.now();
  await action();
  return performance.now() - start;
}

/** What a module prints as JSON in a new process. */
export function inProcess(code) {
  const flags = ["--expose-gc", "--input-type=module", "--eval", code];
  return JSON.parse(execFileSync(process.execPath, flags, { cwd: import.meta.dirname }));
}

export function printTable(title, head, rows) {
  const cell = (value) =>
    typeof value === "number" ? value.toLocaleString("en", { maximumSignificantDigits: value < 10 ? 3 : 4 }) : value;
  const lines = [head, head.map(() => "---"), ...rows].map((row) => `| ${row.map(cell).join(" | ")} |`);
  console.log(`\n### ${title} (Node ${process.versions.node})\n\n${lines.join("\n")}`);
}
