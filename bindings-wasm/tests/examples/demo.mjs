// Calls the built Next.js example's Gemini route once for each base URL given, or once with the real API. Then it
// calls the streaming route.
import assert from "node:assert/strict";
import { NEXT_START, startFaults, startNext } from "../services.mjs";

const standIn = (url) => ({ GEMINI_BASE_URL: url, GEMINI_API_KEY: "for-the-stand-in" });
const standIns = process.argv.slice(2).map(standIn);

async function call(route, env) {
  const onLine = (line) => line.startsWith("ritenta ") && console.log(line);
  const server = await startNext(NEXT_START, {
    cwd: new URL("../../../examples/nextjs", import.meta.url),
    env,
    onLine,
  });
  const answer = fetch(`${server.url}/api/${route}`, { method: "POST", body: "Say hello in five words." });
  const [status, text] = await answer
    .then(async (response) => [response.status, await response.text()])
    .finally(server.stop);
  console.log(`${status} ${text}\n`);
  assert.notEqual(status, 500, server.output.join("\n"));
  return text;
}

for (const env of standIns.length > 0 ? standIns : [{}]) await call("gemini", env);
if (standIns.length === 0) await call("stream", {});
else {
  console.log("The streaming route meets an overload inside a 200:");
  const faults = await startFaults();
  const script = await faults.replies({ stream: "gemini", fail: "error" }, { stream: "gemini" });
  assert.equal(await call("stream", standIn(script.url)), "Hello world");
  assert.equal((await script.requests()).length, 2);
  await faults.stop();
}
