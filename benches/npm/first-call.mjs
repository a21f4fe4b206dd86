// Prints the milliseconds that it takes to import the named package and make one call.
const work = async () => 1;
const CALLS = {
  ritenta: ({ retry }) => retry(work, { maxAttempts: 3 }),
  "p-retry": (library) => library.default(work, { retries: 2 }),
  cockatiel: ({ retry, handleAll }) => retry(handleAll, { maxAttempts: 2 }).execute(work),
  "async-retry": (library) => library.default(work, { retries: 2 }),
};

// With hrtime, the loading of `performance`, which Ritenta needs, stays inside the measurement.
const [name, start] = [process.argv[2], process.hrtime.bigint()];
await CALLS[name](await import(name));
const elapsed = process.hrtime.bigint() - start;
console.log(`${Number(elapsed) / 1e6}`);
