// Wires the page together. Text only ever enters it as text nodes.

import { Policy, PolicyError } from "ritenta";
import { herdCharts, waitsCharts } from "./charts.js";
import { LANGUAGES } from "./code.js";
import { duration } from "./durations.js";
import { addFields, make, readPolicy, readTexts, surprisesIn, type Texts, textsOf, writeTexts } from "./form.js";
import { EXAMPLE, PRESETS } from "./hints.js";
import { verdict } from "./verdict.js";

const element = <T extends HTMLElement = HTMLInputElement>(id: string): T => document.getElementById(id) as T;
const show = (id: string, ...content: (Element | string)[]): void => element(id).replaceChildren(...content);
const form = element<HTMLFormElement>("policy");
/** Starts the address's fragment, so that a policy with no options differs from no policy. */
const MARK = "#policy";

function showWaits(policy: Policy): void {
  const { attempts, minWait, maxWait, maxElapsed } = policy.bounds();
  const bounded = (time: number | undefined): string => (time === undefined ? "no bound" : duration(time));
  const figures = {
    Attempts: String(attempts ?? "no bound"),
    "Least waiting": bounded(minWait),
    "Most waiting": bounded(maxWait),
    "Longest run": bounded(maxElapsed),
  };
  const cell = (tag: "dt" | "dd", textContent: string) => make(tag, { textContent });
  show("bounds", ...Object.entries(figures).flatMap(([name, figure]) => [cell("dt", name), cell("dd", figure)]));
  show("surprises", surprisesIn(policy).join(" "));
  show("waits", ...waitsCharts(policy, element("waits").clientWidth));
}

function showHerd(policy: Policy): void {
  show("client-count", element("clients").value);
  show("herd", ...herdCharts(policy, element("clients").valueAsNumber, element("herd").clientWidth));
}

let latestVerdict: Promise<string> | undefined;

async function showVerdict(policy: Policy): Promise<void> {
  const own = verdict(policy, element("reply").value, element("idempotent").checked);
  latestVerdict = own;
  show("verdict");
  const words = await own;
  if (own === latestVerdict) show("verdict", words);
}

function showCode(policy: Policy): void {
  show("code", LANGUAGES[element("language").value]?.(policy) ?? "");
  show("copied");
}

/** Why the pasted JSON is no policy. While there is a reason, the fields are not what the reader means. */
let jsonError: PolicyError | undefined;

function update(...views: ((policy: Policy) => unknown)[]): void {
  const inForm = readPolicy(form);
  const policy = jsonError ?? inForm;
  element("copy").disabled = policy instanceof PolicyError;
  if (policy instanceof Policy) for (const view of views) view(policy);
  else {
    latestVerdict = undefined;
    for (const id of ["bounds", "surprises", "code", "copied"]) show(id);
    for (const id of ["waits", "herd", "verdict"])
      show(id, `There is no answer until the policy is fixed: ${policy.message}`);
  }
}

const updateAll = (): void => update(showWaits, showHerd, showVerdict, showCode);

/** The reply is kept out of the address, since it may hold secrets. */
function share(): void {
  history.replaceState(null, "", [MARK, new URLSearchParams(readTexts()).toString()].filter(Boolean).join("&"));
  updateAll();
}

function clearJson(): void {
  element("json").value = "";
  jsonError = undefined;
  show("json-error");
}

function load(texts: Texts): void {
  clearJson();
  writeTexts(texts);
  share();
}

function loadAddress(): void {
  clearJson();
  writeTexts(location.hash.startsWith(MARK) ? Object.fromEntries(new URLSearchParams(location.hash)) : EXAMPLE);
  updateAll();
}

function loadJson(): void {
  jsonError = undefined;
  try {
    if (element("json").value.trim()) writeTexts(textsOf(Policy.fromJSON(element("json").value)));
  } catch (error) {
    if (!(error instanceof PolicyError)) throw error;
    jsonError = error;
  }
  show("json-error", jsonError?.message ?? "");
  share();
}

addFields(element("fields"));
// On a phone the answers come below the form, so its fields start folded.
element<HTMLDetailsElement>("fields").open = !matchMedia("(max-width: 760px)").matches;
for (const [textContent, texts] of Object.entries(PRESETS)) {
  element("presets").append(make("button", { type: "button", textContent, onclick: () => load(texts) }));
}
element("language").append(...Object.keys(LANGUAGES).map((name) => new Option(name)));
form.addEventListener("input", ({ target }) => {
  if (target === element("json")) return loadJson();
  clearJson();
  share();
});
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
addEventListener("resize", () => update(showWaits, showHerd));
addEventListener("hashchange", loadAddress);
// This comes after the browser has restored the controls of a page that is returned to.
addEventListener("pageshow", loadAddress);
loadAddress();
