// Holds Ritenta to what a bare client reads, around the client and beneath it.
import assert from "node:assert/strict";
import { test } from "node:test";

/** Items as plain data, without the ids, times and headers that differ from one request to the next. */
const plain = (items) =>
  JSON.parse(JSON.stringify(items, (name, value) => (/^(id|timestamp|headers)$/.test(name) ? undefined : value)));

async function drain(stream) {
  const items = [];
  for await (const item of await stream) items.push(item);
  return plain(items);
}

/**
 * The first argument is the copy of Ritenta that the test has installed. `open` takes a URL, a fetch and a signal, and
 * a client that takes no fetch says `hasFetch: false`.
 */
export function compareWithBare({ createFetch, retryStream }, faults, name, { format, open, textOf, hasFetch = true }) {
  const ways = { around: (url) => retryStream(({ signal }) => open(url, undefined, signal), { initialDelay: 1 }) };
  if (hasFetch) ways.beneath = (url) => open(url, createFetch({ idempotent: true, waitFor: "content" }));

  for (const [way, through] of Object.entries(ways)) {
    test(`${way} ${name}, ${format} gives the items of the bare client from one request`, async () => {
      const script = await faults.replies({ stream: format });
      const bare = await drain(open(script.url));
      assert.deepEqual([await drain(through(script.url)), (await script.requests()).length], [bare, 2]);
    });

    test(`${way} ${name}, the first text of ${format} comes before the rest exists`, async () => {
      const script = await faults.replies({ stream: format, fail: "stall", after: 1 });
      const items = (await through(script.url))[Symbol.asyncIterator]();
      let text;
      while (!text) text = textOf((await items.next()).value);
      assert.equal(text, "Hello");
    });
  }
}
