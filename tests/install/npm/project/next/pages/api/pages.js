import { run } from "../../../imported.mjs";

export default async function handler(request, response) {
  response.json(await run(request.query.url));
}
