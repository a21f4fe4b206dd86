const [ritenta, idempotency] = [require("ritenta"), require("ritenta/idempotency")];

import("./scenario.mjs")
  .then(({ scenario }) => scenario(ritenta, idempotency, process.argv[2]))
  .then((result) => console.log(JSON.stringify(result)));
