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
const cLiteral = (policy: Policy): string => JSON.stringify(JSON.stringify(policy)).replaceAll("?", "\\?");

function c(policy: Policy): string {
  return `static const char json[] = ${cLiteral(policy)};
ritenta_policy policy;
ritenta_error error;
if (ritenta_policy_from_json(&policy, json, sizeof json - 1, &error)) puts(error.message);`;
}

/** A raw string needs more hashes around it than any run of them inside. */
function rust(policy: Policy): string {
  const text = JSON.stringify(policy);
  const hashes = "#".repeat(1 + Math.max(0, ...(text.match(/#+/g) ?? []).map(({ length }) => length)));
  return `let policy = ritenta::Policy::from_json(r${hashes}"${text}"${hashes})?;`;
}

const json = (policy: Policy): string => JSON.stringify(policy, null, 2);

export const LANGUAGES: Record<string, (policy: Policy) => string> = {
  JSON: json,
  TypeScript: (policy) => `import { Policy } from "ritenta";\n\nexport const policy = new Policy(${json(policy)});`,
  Python: python,
  Rust: rust,
  C: c,
  "C++": (policy) => `const auto policy = ritenta::Policy::from_json(${cLiteral(policy)});`,
};
