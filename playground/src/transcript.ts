// Finds the HTTP replies in what was pasted from a terminal.

export interface Transcript {
  /** The last reply's status, or 0 if there is only a body. */
  status: number;
  headers: [name: string, value: string][];
  body: string;
  /** Whether a redirect came before that reply. */
  redirected: boolean;
  /** What was left out, as it does not belong to that reply. */
  notes: string[];
  /** What could not be read, and might change the verdict. */
  unread: string[];
}

const HEAD = /^[ \t]*HTTP\/[\d.]+ +([1-5]\d\d)\b.*((?:\n[ \t]*[\w!#$%&'*+.^`|~-]+:.*)*)/gm;
/** Bounds the search for the two ends of a JSON body. */
const MOST_TRIES = 20;

/** The progress meter of curl, which may run into the line after it. Newer versions leave out a time that is unknown. */
const METER =
  /^ *(% Total +% Received.*|Dload +Upload.*|( *\d+ +[\d.]+[kMG]?){3}( +[\d.]+[kMG]?){2}( +[\d-]+(:[\d-]+)+){0,3} +[\d.]+[kMG]?)/gm;

/** Undoes what a terminal, a chat or an editor adds: a meter, other spaces, indentation, and a blank line after each line. */
function tidied(pasted: string): string {
  const lines = pasted
    .replaceAll("\u00a0", " ")
    .split(/\r\n|\r|\n/)
    .flatMap((line) => {
      const rest = line.replace(METER, "").replace(METER, "");
      return rest === "" && line !== "" ? [] : [rest.trimEnd()];
    });
  // A selection often starts in the middle of its first line, so that line does not count.
  const indents = lines
    .slice(1)
    .filter(Boolean)
    .map((line) => line.search(/\S/));
  const indent = new RegExp(`^[^\\S\\n]{0,${indents.reduce((a, b) => Math.min(a, b), 80)}}`, "gm");
  const text = lines.join("\n").replace(indent, "").trim();
  const isDoubleSpaced =
    !/.\n./.test(text) && /HTTP\/.*\n\n(< )?[\w-]+: /.test(text) && !/HTTP\/.*\n\n(data|event):/.test(text);
  return isDoubleSpaced ? text.replaceAll("\n\n", "\n") : text;
}

/**
 * `curl -v` marks the reply's head with "<", and its other lines with "*", ">" or a count of bytes. It writes them
 * apart from the body, so its status line may follow anything, and its last line may land inside the body.
 */
function withoutVerbosity(text: string): string {
  if (!text.includes("< HTTP/")) return text;
  return text
    .replace(/(?<=.)< HTTP\//g, "\n$&")
    .replace(/\* Connection #\d+ to .*\n?/g, "")
    .replace(/^([*>]( .*)?|[{}] \[\d+ bytes data\])(\n|$)/gm, "")
    .replace(/^<( |$)/gm, "");
}

function isJson(text: string): boolean {
  try {
    return typeof JSON.parse(text) === "object";
  } catch {
    return false;
  }
}

/**
 * The JSON that starts on some line, without the command before it or the prompt after it. A meter may have broken a
 * line of it, and JSON needs no line breaks.
 */
function jsonIn(text: string): string | undefined {
  const ends = [...text.matchAll(/[}\]]/g)].slice(-MOST_TRIES).reverse();
  const starts = [...text.matchAll(/^[{[]/gm)].slice(0, MOST_TRIES);
  return starts
    .flatMap((start) => ends.map((end) => text.slice(start.index, end.index + 1).replaceAll("\n", "")))
    .find(isJson);
}

export function readTranscript(pasted: string): Transcript {
  const text = withoutVerbosity(tidied(pasted));
  const heads = [...text.matchAll(HEAD)];
  const last = heads.pop();
  const rest = (last ? text.slice(last.index + last[0].length) : text).trim();
  const isStream = /^(data|event):/m.test(rest);
  // Where curl's two outputs were gathered apart, the body of its only reply may stand before the head.
  const mayBeBefore = heads.length === 0 && rest === "" && pasted.includes("< HTTP/");
  const json = isStream ? undefined : jsonIn(mayBeBefore ? text.slice(0, last?.index) : rest);
  const [notes, unread]: [string[], string[]] = [[], []];
  // One command shows several replies only after an interim reply, a proxy's greeting or a redirect.
  const leadsOn = ([head, status]: RegExpExecArray): boolean =>
    /^[13]/.test(status ?? "") || /^.*connection established/i.test(head);
  const earlierCommand = heads.findLastIndex(
    (head) => !leadsOn(head) || /^.*\bcurl /m.test(text.slice(head.index + head[0].length, last?.index)),
  );
  if (earlierCommand >= 0) notes.push("There is more than one exchange here, and only the last was read.");
  if (last && /^(?!data:|event:|id:|retry:)[\w-]+: /m.test(rest.split(/^[{[<]/m)[0] ?? ""))
    unread.push("Some lines look like headers but stand apart from the status line, so they were not read as headers.");
  if (/HTTP\/[\d.]+ +[1-5]\d\d\b/.test(rest)) unread.push("A status line that does not start its line was not read.");
  if (json && rest && json !== rest.replaceAll("\n", "")) notes.push("The text around the JSON body was left out.");
  if (!json && !isStream && /^\s*[{[]/m.test(rest)) unread.push("The body could not be read as JSON. Is it whole?");
  return {
    status: Number(last?.[1] ?? 0),
    headers: [...(last?.[2] ?? "").matchAll(/^\s*([^:]+):(.*)$/gm)].map(([, name = "", value = ""]) => [name, value]),
    body: json ?? `${rest}\n\n`,
    redirected: heads.slice(earlierCommand + 1).some(([, status]) => status?.startsWith("3")),
    notes,
    unread,
  };
}
