import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { checkScenario, run } from "./consumer.mjs";

test("npm install git+URL builds the last commit, and it runs", async (t) => {
  const [root, cwd] = [join(import.meta.dirname, "../../.."), mkdtempSync(join(tmpdir(), "ritenta-git-"))];
  t.after(() => rmSync(cwd, { recursive: true }));
  writeFileSync(join(cwd, "package.json"), "{}");
  for (const file of ["script.mjs", "imported.mjs", "scenario.mjs"])
    cpSync(join(import.meta.dirname, "project", file), join(cwd, file));
  // Kept between runs, so that the crates are compiled once.
  const env = { CARGO_TARGET_DIR: join(root, "target/npm-git") };
  await run("npm", ["install", "--no-audit", `git+file://${root}`], { cwd, env });
  const outcomeFor = async (url) => JSON.parse((await run(process.execPath, ["script.mjs", url], { cwd })).stdout);
  await checkScenario(outcomeFor, { loader: "inline" });
});
