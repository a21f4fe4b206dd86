import { type GenerateContentResponse, GoogleGenAI } from "@google/genai";

/** Opens one streamed answer. The SDK reads GEMINI_API_KEY, and does not retry by itself. */
export function askGemini(
  model: string,
  contents: string,
  abortSignal: AbortSignal,
): Promise<AsyncIterable<GenerateContentResponse>> {
  const ai = new GoogleGenAI({ httpOptions: { baseUrl: process.env.GEMINI_BASE_URL } });
  return ai.models.generateContentStream({ model, contents, config: { abortSignal } });
}
