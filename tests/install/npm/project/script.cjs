const entries = { ...require("ritenta"), ...require("ritenta/ai-sdk"), ...require("ritenta/idempotency") };

import("./scenario.mjs")
  .then(({ scenario }) => scenario(entries, process.argv[2]))
  .then((result) => console.log(JSON.stringify(result)));
