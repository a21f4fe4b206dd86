import { run } from "./imported.mjs";

export default {
  fetch: async (request) => Response.json(await run(new URL(request.url).searchParams.get("url"))),
};
