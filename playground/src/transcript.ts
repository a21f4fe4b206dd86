// Finds the HTTP replies in what was pasted from a terminal.

export interface Transcript {
  /** The last reply's status, or 0 if there is only a body. */
  status: number;
  headers: [name: string, value: string][];
  body: string;
  /** Whether a redirect came before that reply. */
  redirected: boolean;
  /** What could not be read. */
  notes: string[];
}

const HEAD = /^[ \t]*HTTP\/[\d.]+ +([1-5]\d\d)\b.*((?:\n[ \t]*[\w!#$%&'*+.^`|~-]+:.*)*)/gm;
/** Bounds the search for the two ends of a JSON body. */
const MOST_TRIES = 20;

/** `curl -v` marks the reply's head with "<", and its other lines with "*", ">" or a count of bytes. */
function withoutVerbosity(text: string): string {
  if (!/^< HTTP\//m.test(text)) return text;
  return text.replace(/^([*>]( .*)?|[{}] \[\d+ bytes data\])(\n|$)/gm, "").replace(/^<( |$)/gm, "");
}

function isJson(text: string): boolean {
  try {
    return typeof JSON.parse(text) === "object";
  } catch {
    return false;
  }
}

/** The JSON that starts on some line, without the command before it or the prompt after it. */
function jsonIn(text: string): string | undefined {
  const ends = [...text.matchAll(/[}\]]/g)].slice(-MOST_TRIES).reverse();
  const starts = [...text.matchAll(/^[{[]/gm)].slice(0, MOST_TRIES);
  return starts.flatMap((start) => ends.map((end) => text.slice(start.index, end.index + 1))).find(isJson);
}

export function readTranscript(pasted: string): Transcript {
  const text = withoutVerbosity(pasted);
  const heads = [...text.matchAll(HEAD)];
  const last = heads.pop();
  const rest = (last ? text.slice(last.index + last[0].length) : text).trim();
  const isStream = /^(data|event):/m.test(rest);
  const json = isStream ? undefined : jsonIn(rest);
  const notes = [];
  if (json && json !== rest) notes.push("The text around the JSON body was left out.");
  if (!json && !isStream && /^\s*[{[]/m.test(rest)) notes.push("The body could not be read as JSON. Is it whole?");
  return {
    status: Number(last?.[1] ?? 0),
    headers: [...(last?.[2] ?? "").matchAll(/^\s*([^:]+):(.*)$/gm)].map(([, name = "", value = ""]) => [name, value]),
    body: json ?? `${rest}\n\n`,
    redirected: heads.some(([, status]) => status?.startsWith("3")),
    notes,
  };
}
