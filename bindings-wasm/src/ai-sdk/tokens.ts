// The tokens that a model's call is expected to use, and those that it did use.
import type { Call } from "./models.js";

const CHARACTERS_PER_TOKEN = 4;
/** The size of a file says little about its tokens. This is about what providers charge for a picture. */
const TOKENS_PER_FILE = 1000;

function tokensIn(value: unknown): number {
  if (typeof value === "string") return value.length / CHARACTERS_PER_TOKEN;
  if (typeof value !== "object" || value === null) return 0;
  if ("mediaType" in value || ArrayBuffer.isView(value)) return TOKENS_PER_FILE;
  return Object.values(value).reduce((sum: number, each) => sum + tokensIn(each), 0);
}

export const estimateTokens = ({ prompt, tools, values, maxOutputTokens = 0 }: Call): number =>
  Math.ceil(tokensIn([prompt, tools, values]) + maxOutputTokens);

type Count = number | { readonly total?: number } | undefined;

/** Gives nothing if the provider did not count the input. An embedding has only `tokens`. */
export function usedTokens(usage: unknown): number | undefined {
  const { tokens, inputTokens, outputTokens } = (usage ?? {}) as Record<string, Count>;
  const [input, output = 0] = [tokens ?? inputTokens, outputTokens].map((count) =>
    typeof count === "number" ? count : count?.total,
  );
  const total = input === undefined ? undefined : input + output;
  return total !== undefined && Number.isSafeInteger(total) && total > 0 ? total : undefined;
}
