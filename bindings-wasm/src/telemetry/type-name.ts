import { isObject } from "./report.js";

/** The name of an error's type, safe to log: `name` is writable, and could hold anything. */
export function typeNameOf(error: unknown): string {
  if (!isObject(error)) return error === null ? "null" : typeof error;
  try {
    const { name: own } = error as Error;
    const name: unknown = own === "Error" ? error.constructor.name : own;
    return typeof name === "string" && /^[\w$.]{1,64}$/.test(name) ? name : "Error";
  } catch {
    return "Error";
  }
}
