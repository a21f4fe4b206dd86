import assert from "node:assert/strict";
import { test } from "node:test";
import { createFetch, Pacer } from "ritenta";
import { counted, statusOf } from "../operations.mjs";
import { inParallel, startService } from "../services.mjs";

test("against nginx's limit_req, 1,000 calls from 50 workers with a pacer all succeed in at most 1,150 requests", async (t) => {
  const nginx = await startService("nginx", "40r/s", "10");
  t.after(nginx.stop);
  const counting = counted(fetch);
  const send = createFetch({ pacer: new Pacer(), fetch: counting });
  assert.deepEqual(await inParallel(1000, 50, () => statusOf(send(nginx.url))), Array(1000).fill(200));
  t.diagnostic(`${counting.calls} requests`);
  assert.ok(counting.calls > 1000 && counting.calls <= 1150);
});
