// A Gemini call that survives its 429s. With GEMINI_API_KEY set: npm run dev, then
//   curl localhost:3000/api/gemini --data 'Why retry with jitter?'
import { createFetch, toResponse } from "ritenta";

export const maxDuration = 60;

const gemini = createFetch({
  name: "gemini",
  initialDelay: "2s",
  jitter: "+30%",
  deadline: "55s", // Leaves time to answer within maxDuration.
  idempotent: true, // Generating twice does no harm, so a lost reply is retried too.
  logger: console,
});

export async function POST(request: Request): Promise<Response> {
  const { GEMINI_API_KEY, GEMINI_MODEL = "gemini-flash-latest" } = process.env;
  const { GEMINI_BASE_URL = "https://generativelanguage.googleapis.com" } = process.env;
  if (!GEMINI_API_KEY) return Response.json({ error: "Set GEMINI_API_KEY." }, { status: 500 });

  const reply = await gemini(`${GEMINI_BASE_URL}/v1beta/models/${GEMINI_MODEL}:generateContent`, {
    method: "POST",
    headers: { "content-type": "application/json", "x-goog-api-key": GEMINI_API_KEY },
    body: JSON.stringify({ contents: [{ parts: [{ text: await request.text() }] }] }),
    signal: request.signal,
  }).catch((error: unknown) => error);
  if (!(reply instanceof Response && reply.ok)) return toResponse(reply);

  const { candidates } = await reply.json();
  return Response.json({ text: candidates?.[0]?.content?.parts?.[0]?.text });
}
