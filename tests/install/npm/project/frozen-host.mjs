// A stand-in for Vercel. It freezes itself once a response, and all that was handed to waitUntil, are done.
import { AsyncLocalStorage } from "node:async_hooks";
import { createServer } from "node:http";

const context = new AsyncLocalStorage();
globalThis[Symbol.for("@vercel/request-context")] = { get: () => context.getStore() };
const { handle } = await import(process.argv[2]);

async function answer(incoming) {
  const signal = AbortSignal.timeout(Number(incoming.headers.stay));
  const request = new Request(`http://host${incoming.url}`, {
    method: incoming.method,
    headers: incoming.headers,
    signal,
  });
  const whole = handle(request).then(async (response) => [response.status, response.headers, await response.text()]);
  const left = new Promise((resolve) => signal.addEventListener("abort", resolve)).then(() => [499, [], "left"]);
  return Promise.race([whole.catch(() => left), left]);
}

const server = createServer(async (incoming, outgoing) => {
  const pending = [];
  const [status, headers, text] = await context.run({ waitUntil: (work) => pending.push(work) }, answer, incoming);
  // The host's cancellation ends a function only after the listeners of its signal have run.
  await new Promise(setImmediate);
  while (pending.length > 0) await pending.shift();
  const head = { ...Object.fromEntries(headers), connection: "close" };
  outgoing.writeHead(status, head).end(text, () => process.kill(process.pid, "SIGSTOP"));
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
