// The policy's fields, one for each row of the core's option table.

import { Policy, PolicyError } from "ritenta";
import OPTIONS from "./options.json";

type Input = HTMLInputElement | HTMLTextAreaElement;

const EXAMPLE: Record<string, string> = { maxAttempts: "6", initialDelay: "1s", maxDelay: "20s", deadline: "55s" };

export function addFields(form: HTMLFormElement): void {
  for (const option of OPTIONS) {
    const input = document.createElement(option.shape === "Classes" ? "textarea" : "input");
    Object.assign(input, { id: option.name, placeholder: option.default || "none", spellcheck: false });
    input.value = EXAMPLE[option.name] ?? "";
    input.setAttribute("aria-describedby", `${option.name}-error`);
    if (input instanceof HTMLInputElement) input.type = "text";
    else input.placeholder = '{"throttled": {"initialDelay": "5s"}}';
    const label = Object.assign(document.createElement("label"), { htmlFor: option.name, textContent: option.name });
    const error = Object.assign(document.createElement("p"), { id: `${option.name}-error`, className: "error" });
    const field = Object.assign(document.createElement("div"), { className: "field", title: option.meaning });
    field.append(label, input, error);
    form.append(field);
  }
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

/** The policy in the form. If there is none, the reason is shown beside the field at fault. */
export function readPolicy(form: HTMLFormElement): Policy | undefined {
  const input = (name: string): Input => form.elements.namedItem(name) as Input;
  for (const error of form.querySelectorAll(".error")) error.textContent = "";
  for (const { name } of OPTIONS) input(name).ariaInvalid = "false";
  try {
    const given = OPTIONS.filter(({ name }) => input(name).value.trim() !== "");
    const entries = given.map(({ name, shape }) => [name, value(name, shape, input(name).value.trim())]);
    return Policy.fromJSON(JSON.stringify(Object.fromEntries(entries)));
  } catch (error) {
    if (!(error instanceof PolicyError)) throw error;
    const name = error.option?.split(/[.[]/)[0];
    form.querySelector(`#${name ?? "policy"}-error`)?.append(error.message);
    if (name) input(name).ariaInvalid = "true";
    return undefined;
  }
}
