// The policy's fields, one for each row of the core's option table.

import { type Duration, Policy, PolicyError, type PolicyOptions } from "ritenta";
import { duration } from "./durations.js";
import { CHOICES, defaultInForce } from "./hints.js";
import OPTIONS from "./options.json";

type Input = HTMLInputElement | HTMLTextAreaElement;
/** The text of each field that is not empty. */
export type Texts = Record<string, string>;

const input = (name: string): Input => document.getElementById(name) as Input;

export const make = <Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  fields: Partial<HTMLElementTagNameMap[Tag]>,
): HTMLElementTagNameMap[Tag] => Object.assign(document.createElement(tag), fields);

export function addFields(holder: HTMLElement): void {
  for (const { name, shape, meaning } of OPTIONS) {
    const control =
      shape === "Classes"
        ? make("textarea", { id: name, spellcheck: false, placeholder: '{"throttled": {"initialDelay": "5s"}}' })
        : make("input", { id: name, spellcheck: false, type: "text" });
    control.setAttribute("aria-describedby", `${name}-error ${name}-help`);
    const choices = CHOICES[name]?.map((choice) => {
      const button = make("button", { type: "button", textContent: choice });
      button.addEventListener("click", () => {
        control.value = choice;
        control.dispatchEvent(new Event("input", { bubbles: true }));
      });
      return button;
    });
    const help = make("p", { id: `${name}-help`, className: "note", textContent: meaning.replaceAll("`", "") });
    help.append(...(choices ? [make("br", {}), ...choices] : []));
    const field = make("div", { className: "field" });
    const label = make("label", { htmlFor: name, textContent: name });
    field.append(label, control, make("p", { id: `${name}-error`, className: "error" }), help);
    holder.append(field);
  }
}

export function readTexts(): Texts {
  return Object.fromEntries(OPTIONS.map(({ name }) => [name, input(name).value.trim()]).filter(([, text]) => text));
}

export function writeTexts(texts: Texts): void {
  for (const { name } of OPTIONS) input(name).value = texts[name] ?? "";
}

export function textsOf(policy: Policy): Texts {
  const text = (given: unknown): string =>
    Array.isArray(given) ? given.join(", ") : typeof given === "object" ? JSON.stringify(given) : String(given);
  return Object.fromEntries(Object.entries(policy.toJSON()).map(([name, given]) => [name, text(given)]));
}

/** What a field's text is in a policy document. Whether that is valid is for the package to say. */
function value(name: string, shape: string, text: string): unknown {
  const scalar = (item: string): unknown => (/^-?\d+(\.\d+)?$/.test(item) ? Number(item) : item);
  if (shape === "Waits") return text.split(",").map((item) => scalar(item.trim()));
  if (shape !== "Classes") return scalar(text);
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new PolicyError(`${name} must be a JSON object: ${(error as Error).message}`, name);
  }
}

/** What a valid policy does that its author may not have meant. */
export function surprisesIn(policy: Policy): string[] {
  const { delays, maxDelay, maxAttempts, deadline } = policy.toJSON();
  if (delays === undefined) return [];
  const lengthOf = (wait: Duration): number => new Policy({ delays: [wait] }).schedule()[0] ?? 0;
  const sums = (readTexts().delays ?? "")
    .split(",")
    .map((item) => item.trim())
    .filter((item) => /[a-z]\s+\d/i.test(item));
  const isCapped = maxDelay !== undefined && delays.some((wait) => lengthOf(wait) > lengthOf(maxDelay));
  const reachedUnder = (options: PolicyOptions): number =>
    policy.with(options).schedule({ seed: 0, limit: delays.length }).length;
  const isCounted = reachedUnder({ deadline: undefined, keyLifetime: undefined }) < delays.length;
  const isTimed = deadline !== undefined && reachedUnder({ maxAttempts: "unlimited" }) < delays.length;
  return [
    ...(isCounted
      ? [`maxAttempts of ${maxAttempts} ends the run before the last wait. Empty it to use them all.`]
      : []),
    ...(isTimed ? [`deadline of ${deadline} ends the run before the last wait. Empty it to use them all.`] : []),
    ...sums.map((sum) => `“${sum}” is one wait of ${duration(lengthOf(sum))}. Put a comma between two waits.`),
    ...(isCapped ? [`maxDelay cuts the longer waits to ${duration(lengthOf(maxDelay))}. Empty it to keep them.`] : []),
  ];
}

/** The policy in the form, or the reason that there is none, which is also shown beside the field at fault. */
export function readPolicy(form: HTMLFormElement): Policy | PolicyError {
  for (const error of form.querySelectorAll(".field .error")) error.textContent = "";
  for (const { name } of OPTIONS) input(name).ariaInvalid = "false";
  try {
    const texts = readTexts();
    const entries = OPTIONS.flatMap(({ name, shape }) =>
      texts[name] ? [[name, value(name, shape, texts[name])]] : [],
    );
    const policy = Policy.fromJSON(JSON.stringify(Object.fromEntries(entries)));
    for (const { name, shape, default: usual } of OPTIONS) {
      if (shape !== "Classes") input(name).placeholder = defaultInForce(policy, name, usual);
    }
    return policy;
  } catch (error) {
    if (!(error instanceof PolicyError)) throw error;
    const name = error.option?.split(/[.[]/)[0];
    if (name) {
      form.querySelector(`#${name}-error`)?.append(error.message);
      input(name).ariaInvalid = "true";
    }
    return error;
  }
}
