// Plots of two tables in the docs, which are their only source of figures.

import * as Plot from "@observablehq/plot";

/** The rows of the Markdown table whose head starts with this cell, each as an object by the names in the head. */
function tableIn(page, firstCell) {
  const table = page.slice(page.indexOf(`| ${firstCell} |`)).split("\n\n")[0];
  const [head, , ...rows] = table
    .trim()
    .split("\n")
    .map((line) =>
      line
        .split("|")
        .slice(1, -1)
        .map((cell) => cell.trim()),
    );
  return rows.map((row) => Object.fromEntries(head.map((name, column) => [name, row[column]])));
}

/** Panels of bars side by side, one for each measure. A bar is `{ group, name, measure, value }`. */
function panels(bars, colours, document) {
  const unique = (field) => [...new Set(bars.map((bar) => bar[field]))];
  const [names, groups] = [unique("name"), unique("group")];
  // Each measure has its own unit, so a bar's length is its share of the longest in its panel.
  const most = (measure) => Math.max(...bars.filter((bar) => bar.measure === measure).map(({ value }) => value));
  const place = { x: ({ measure, value }) => value / most(measure), y: "name", fx: "measure", fy: "group" };
  return Plot.plot({
    document,
    width: 960,
    height: 40 + groups.length * (names.length * 14 + 10),
    marginTop: 30,
    marginLeft: 130,
    marginRight: 270,
    x: { axis: null, domain: [0, 1.3] },
    y: { domain: names, label: null, tickSize: 0 },
    fx: { domain: unique("measure"), label: null },
    fy: { domain: groups, label: null, padding: 0.2 },
    color: { domain: names, range: colours },
    marks: [
      Plot.barX(bars, { ...place, fill: "name" }),
      Plot.text(bars, { ...place, text: "label", textAnchor: "start", dx: 4 }),
    ],
  });
}

const [GREY, BLUE] = ["#98a2b3", "#2b62c9"];
const bar = (group, name, measure, value, label = `${value}`) => ({ group, name, measure, value, label });

export function protectionPlot(page, document) {
  const bars = tableIn(page, "Service").flatMap((row) => {
    const cells = ["Plain retries", "All three"].map((name) => [name, ...row[name].split("/").map(Number.parseFloat)]);
    const group = row.Service.replaceAll("`", "");
    return cells.flatMap(([name, successes, requests]) => [
      bar(group, name, "Calls that succeed", successes / row.Calls, `${((100 * successes) / row.Calls).toFixed(1)}%`),
      bar(group, name, "Requests a call", requests / row.Calls, (requests / row.Calls).toFixed(2)),
    ]);
  });
  return panels(bars, [GREY, BLUE], document);
}

export function fleetPlot(page, document) {
  const bars = tableIn(page, "The server counts with").flatMap((row) =>
    ["429s", "Time over the shortest"].map((measure) =>
      bar(row["The server counts with"], row.Client, measure, Number(row[measure])),
    ),
  );
  return panels(bars, [BLUE, GREY, GREY], document);
}
