// A policy as source code.

import type { Policy } from "ritenta";

const snakeCase = (name: string): string => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

/** JSON's numbers, strings, lists and objects are Python's too. Class names keep their spelling. */
function python(policy: Policy): string {
  const { classes, ...options } = policy.toJSON();
  const respelt = (each: object) => Object.entries(each).map(([name, value]) => [snakeCase(name), value] as const);
  const named = Object.entries(classes ?? {}).map(([name, each]) => [name, Object.fromEntries(respelt(each))]);
  const all = respelt(classes ? { ...options, classes: Object.fromEntries(named) } : options);
  const lines = all.map(([name, value]) => `    ${name}=${JSON.stringify(value)},\n`);
  return `import ritenta\n\npolicy = ritenta.Policy(\n${lines.join("")})`;
}

/** Two question marks can start a trigraph, so those are escaped too. */
function c(policy: Policy): string {
  const literal = JSON.stringify(JSON.stringify(policy)).replaceAll("?", "\\?");
  return `static const char json[] = ${literal};
ritenta_policy policy;
ritenta_error error;
if (ritenta_policy_from_json(&policy, json, sizeof json - 1, &error)) puts(error.message);`;
}

const json = (policy: Policy): string => JSON.stringify(policy, null, 2);

export const LANGUAGES: Record<string, (policy: Policy) => string> = {
  JSON: json,
  TypeScript: (policy) => `import { Policy } from "ritenta";\n\nexport const policy = new Policy(${json(policy)});`,
  Python: python,
  C: c,
};
