// What every runtime does with the installed package. `url` answers 429 and then 200.
export async function scenario({ createFetch, Policy, reportOf, retry, retryModel, idempotent, sqliteStore }, url) {
  const loaderOf = () => globalThis[Symbol.for("ritenta.registry.3")].loader;
  const three = { maxAttempts: 3, initialDelay: 0, attemptTimeout: "1m" };

  const fetched = await (await createFetch(three)(url, { method: "POST", body: "hello" })).text();
  const loaders = [loaderOf()];

  let calls = 0;
  const down = async () => {
    calls++;
    throw new Error("down");
  };
  const error = await retry(() => retry(() => retry(down, three), three), three).catch((thrown) => thrown);

  const receiver = idempotent(() => new Response(), { store: sqliteStore("unopened.db"), scope: () => "" });
  const keyless = await receiver(new Request(url, { method: "POST" }));
  loaders.push(loaderOf());

  const names = { specificationVersion: "v3", provider: "test" };
  const model = (answer, index) => ({ ...names, modelId: `${index}`, doGenerate: answer, doStream: answer });
  const busy = () => Promise.reject(Object.assign(new Error("busy"), { statusCode: 503 }));
  const spare = async () => ({ content: [{ type: "text", text: "spare" }] });
  const generated = (await retryModel([busy, spare].map(model)).doGenerate({ prompt: [] })).content[0].text;

  const waits = new Policy({ maxAttempts: 2 }).schedule({ seed: 7 });
  return { loaders, fetched, calls, reason: reportOf(error).reason, keyless: keyless.status, generated, waits };
}
