// Operations that fail in scripted ways, and what tests need to look at the outcome.
import assert from "node:assert/strict";

/** Throws each of `errors` in turn, then returns "ok". It counts its calls. */
export function failing(...errors) {
  return counted(() => {
    if (errors.length > 0) throw errors.shift();
    return "ok";
  });
}

export const alwaysFailing = (error = new Error("down")) => counted(() => Promise.reject(error));

export function counted(action) {
  const operation = async (...given) => {
    operation.calls++;
    return action(...given);
  };
  return Object.assign(operation, { calls: 0 });
}

export const errorWith = (fields) => Object.assign(new Error("made up"), fields);

export const never = () => new Promise(() => {});

/** What a promise rejects with, whatever that is. */
export const rejection = (promise) =>
  promise.then(
    (result) => assert.fail(`it resolved with ${result}`),
    (error) => error,
  );

/** A promise that the test resolves by hand. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

export function recordingLogger() {
  const records = [];
  const at = (level) => (line, fields) => void records.push({ level, line, fields });
  return { records, info: at("info"), warn: at("warn"), error: at("error") };
}

/** Waits until the check passes. The test's own timeout ends one that never does. */
export async function eventually(check) {
  while (!(await check())) await new Promise((resolve) => setTimeout(resolve, 10));
}

/** The status of a reply, once its body has been read. */
export async function statusOf(request) {
  const response = await request;
  await response.text();
  return response.status;
}
