// Calls the built Next.js example's Gemini route once for each base URL given, or once with the real API.
import assert from "node:assert/strict";
import { NEXT_START, startNext } from "../services.mjs";

const standIns = process.argv.slice(2).map((url) => ({ GEMINI_BASE_URL: url, GEMINI_API_KEY: "for-the-stand-in" }));

for (const env of standIns.length > 0 ? standIns : [{}]) {
  const onLine = (line) => line.startsWith("ritenta ") && console.log(line);
  const server = await startNext(NEXT_START, {
    cwd: new URL("../../../examples/nextjs", import.meta.url),
    env,
    onLine,
  });
  const answer = fetch(`${server.url}/api/gemini`, { method: "POST", body: "Say hello in five words." });
  const [status, text] = await answer
    .then(async (response) => [response.status, await response.text()])
    .finally(server.stop);
  console.log(`${status} ${text}\n`);
  assert.notEqual(status, 500, server.output.join("\n"));
}
