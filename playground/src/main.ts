// Wires the page together. Text only ever enters it as text nodes.

import type { Policy } from "ritenta";
import { herdChart, waitsChart } from "./charts.js";
import { LANGUAGES } from "./code.js";
import { duration } from "./durations.js";
import { addFields, readPolicy } from "./form.js";
import { verdict } from "./verdict.js";

const element = <T extends HTMLElement = HTMLInputElement>(id: string): T => document.getElementById(id) as T;
const show = (id: string, ...content: (Element | string)[]): void => element(id).replaceChildren(...content);
const form = element<HTMLFormElement>("policy");

function showWaits(policy: Policy): void {
  const { attempts, minWait, maxWait, maxElapsed } = policy.bounds();
  const bounded = (time: number | undefined): string => (time === undefined ? "no bound" : duration(time));
  const figures = {
    Attempts: String(attempts ?? "no bound"),
    "Least waiting": bounded(minWait),
    "Most waiting": bounded(maxWait),
    "Longest run": bounded(maxElapsed),
  };
  const cell = (tag: string, textContent: string) => Object.assign(document.createElement(tag), { textContent });
  show("bounds", ...Object.entries(figures).flatMap(([name, figure]) => [cell("dt", name), cell("dd", figure)]));
  show("waits", waitsChart(policy));
}

function showHerd(policy: Policy): void {
  show("client-count", element("clients").value);
  show("herd", herdChart(policy, element("clients").valueAsNumber));
}

function showVerdict(policy: Policy): void {
  show("verdict", verdict(policy, element("reply").value, element("idempotent").checked));
}

function showCode(policy: Policy): void {
  show("code", LANGUAGES[element("language").value]?.(policy) ?? "");
  show("copied");
}

function update(...views: ((policy: Policy) => void)[]): void {
  const policy = readPolicy(form);
  element("results").classList.toggle("stale", !policy);
  element("copy").disabled = !policy;
  if (policy) for (const view of views) view(policy);
}

const updateAll = (): void => update(showWaits, showHerd, showVerdict, showCode);

addFields(form);
element("language").append(...Object.keys(LANGUAGES).map((name) => new Option(name)));
form.addEventListener("input", updateAll);
element("clients").addEventListener("input", () => update(showHerd));
element("reply").addEventListener("input", () => update(showVerdict));
element("idempotent").addEventListener("input", () => update(showVerdict));
element("language").addEventListener("input", () => update(showCode));
element("copy").addEventListener("click", () => {
  navigator.clipboard.writeText(element("code").textContent ?? "").then(
    () => show("copied", "Copied."),
    () => show("copied", "The browser refused. Select the text and copy it."),
  );
});
updateAll();
