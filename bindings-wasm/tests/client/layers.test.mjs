// Each package's folders are layers, listed from the lowest. A file imports only from its own layer or a lower one.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";

const PACKAGES = [
  {
    folder: "core/src",
    layers:
      "text digest error time outcome step facts permit policy json idempotency receiver classify stream run documents call limits batch host",
    imports: (text) => [...text.matchAll(/^use crate::(\w+)::/gm)].map(([, name]) => name),
  },
  {
    folder: "bindings-wasm/src",
    layers: "base wasm telemetry classify policy call limits plans stream http idempotency batch",
    // A call's options name the types of the shared objects above it. Such an import carries no code.
    imports: (text, file) =>
      [...text.matchAll(/^(?!import type).* from "(\.[^"]+)"/gm)].map(([, path]) => join(dirname(file), path)),
  },
  {
    folder: "bindings-python/python/ritenta",
    layers: "_telemetry _classify _limits _policy _call _stream _http idempotency _batch",
    imports: (text) => [...text.matchAll(/^from ritenta\.(\w+)/gm)].map(([, name]) => name),
  },
];

for (const { folder, layers, imports } of PACKAGES) {
  test(`no import in ${folder} runs back up`, () => {
    const root = join(import.meta.dirname, "../../..", folder);
    const levelOf = (path) => layers.split(" ").indexOf(path.split(/[/.]/)[0]);
    const files = readdirSync(root, { recursive: true }).filter((file) => /\.(rs|ts|py)$/.test(file));
    const layered = files.filter((file) => levelOf(file) >= 0);
    const upward = layered.flatMap((file) =>
      imports(readFileSync(join(root, file), "utf8"), file)
        .filter((path) => levelOf(path) > levelOf(file))
        .map((path) => `${file} imports ${path}`),
    );
    assert.deepEqual([layered.length > 20, upward], [true, []]);
  });
}
