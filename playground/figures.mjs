// Writes the herd table, the plots and the screenshot of the playground, into docs/.

import { readFileSync, writeFileSync } from "node:fs";
import { parseHTML } from "linkedom";
import { launch, open } from "./browser.mjs";
import { fleetPlot, protectionPlot } from "./doc-plots.mjs";
import { contention, contentionPlot } from "./target/contention.js";

const docs = (name) => new URL(`../docs/${name}`, import.meta.url);
const rows = contention(1000);

const whole = (number) => Math.round(number).toLocaleString("en");
const lines = rows.map(
  ({ name, ours, aws }) => `| ${[name, ...[ours.calls, aws.calls, ours.time, aws.time].map(whole)].join(" | ")} |\n`,
);
const head = "| Strategy | Write calls | AWS | Time (ms) | AWS |\n|---|---:|---:|---:|---:|\n";
const page = readFileSync(docs("measurements.md"), "utf8");
writeFileSync(docs("measurements.md"), page.replace(/^\| Strategy .*\n(\|.*\n)*/m, head + lines.join("")));

function writePlot(name, draw) {
  const plot = draw(parseHTML("<html></html>").document);
  plot.setAttribute("xmlns", "http://www.w3.org/2000/svg");
  plot.setAttribute("style", "background: white; color: #1c2430; font-size: 12px");
  writeFileSync(docs(name), `${plot.outerHTML}\n`);
}

writePlot("herd.svg", (document) => contentionPlot(rows, document));
writePlot("protection.svg", (document) => protectionPlot(readFileSync(docs("measurements.md"), "utf8"), document));
writePlot("fleet.svg", (document) => fleetPlot(readFileSync(docs("measurements.md"), "utf8"), document));

const browser = await launch();
writeFileSync(docs("playground.png"), await (await open(browser)).screenshot());
await browser.close();
