// Good replies of the vendors, each with one blemish that a seed chooses.
import { createHash } from "node:crypto";
import { FORMATS } from "./streams.mjs";

const TEXTS = ["One", " two", " three"];
const text = TEXTS.join("");
const tokens = { input_tokens: 3, output_tokens: 2 };
const head = { id: "demo", model: "demo" };

const WHOLE = {
  chat: {
    ...head,
    choices: [{ index: 0, finish_reason: "stop", message: { role: "assistant", content: text } }],
    usage: { prompt_tokens: 3, completion_tokens: 2 },
  },
  responses: {
    ...head,
    created_at: 1798218000,
    output: [
      { id: "demo", type: "message", role: "assistant", content: [{ type: "output_text", text, annotations: [] }] },
    ],
    usage: tokens,
  },
  anthropic: { ...head, type: "message", content: [{ type: "text", text }], stop_reason: "end_turn", usage: tokens },
  gemini: { candidates: [{ content: { role: "model", parts: [{ text }] }, finishReason: "STOP" }] },
  gateway: {
    content: [{ type: "text", text }],
    finishReason: { unified: "stop", raw: "stop" },
    usage: { inputTokens: { total: 3 }, outputTokens: { total: 2 } },
  },
};

/** Gives a function that picks from a list, and differently on each call. */
function picker(seed) {
  let draws = 0;
  return (list) => list[createHash("sha256").update(`${seed}:${draws++}`).digest().readUInt32BE() % list.length];
}

/** Each field of a JSON value, at any depth, as its holder and its name. */
const fieldsOf = (holder) =>
  Object.entries(holder).flatMap(([name, value]) => [
    [holder, name],
    ...(typeof value === "object" && value !== null ? fieldsOf(value) : []),
  ]);

/** Both take a text that holds one JSON object on one line. */
const BLEMISHES = {
  unparsable: (event) => event.replace(/\{.*\}/, (json) => json.slice(0, json.length >> 1)),
  "wrong type": (event, pick) =>
    event.replace(/\{.*\}/, (json) => {
      const parsed = JSON.parse(json);
      const [holder, name] = pick(fieldsOf(parsed));
      holder[name] = pick([7, "seven", true, { seven: 7 }].filter((value) => typeof value !== typeof holder[name]));
      return JSON.stringify(parsed);
    }),
};

const UNKNOWN_EVENTS = [
  'event: novelty\ndata: {"type":"novelty","index":0}\n\n',
  'data: {"novelty":{"level":1}}\n\n',
  ": a comment\n\n",
];

/**
 * Gives the `pieces` of a stream, its `ending`, which is "end", "cut" or "stall", and the `kind` of its damage. It
 * `isCutShort` if the answer lacks its end. It `spoilsEnd` if it is in a closing event.
 * Only damage that `isCurable` is worth another request.
 */
export function damagedStream(format, seed) {
  const [{ preamble, piece, ending, failure }, pick] = [FORMATS[format], picker(seed)];
  const events = [...preamble, ...TEXTS.map(piece), ...ending];
  const kind = pick(["unknown event", "unparsable", "wrong type", "error", "error", "end", "cut", "stall"]);
  const plan = { kind, ending: "end", isCutShort: false, isCurable: false };
  const places = [...events.keys()];

  if (kind === "unknown event") return { ...plan, pieces: events.toSpliced(pick(places), 0, pick(UNKNOWN_EVENTS)) };
  if (kind in BLEMISHES) {
    const place = pick(places.filter((each) => events[each].includes("{")));
    const spoilsEnd = place >= events.length - ending.length;
    return { ...plan, spoilsEnd, pieces: events.with(place, BLEMISHES[kind](events[place], pick)) };
  }
  if (kind === "error") {
    const [place, how, goesOn] = [pick([...places, events.length]), pick(["error", "quota", "refusal"]), pick([0, 1])];
    const pieces = [...events.slice(0, place), failure(how), ...(goesOn ? events.slice(place) : [])];
    const isCutShort = !goesOn && place < preamble.length + TEXTS.length;
    return { ...plan, pieces, isCutShort, isCurable: how === "error" && place <= preamble.length };
  }
  const pieces = events.slice(0, preamble.length + pick([1, 2, 3]));
  return { ...plan, pieces, ending: kind, isCutShort: true };
}

/** The same for an answer that is not streamed. */
export function damagedBody(format, seed) {
  const pick = picker(seed);
  const kind = pick(["unparsable", "wrong type", "wrong type"]);
  const pieces = [BLEMISHES[kind](JSON.stringify(WHOLE[format]), pick)];
  return { kind, pieces, ending: "end", isCutShort: false, isCurable: false };
}

/** Puts a damaged stream on the wire. The request's line in the log learns what was done to it. */
export function sendDamaged(out, { damaged: format, seed, cutsStall }, entry) {
  const { pieces, ...plan } = damagedStream(format, seed);
  entry.damage = plan;
  out.writeHead(200, { "content-type": "text/event-stream" });
  for (const piece of pieces) out.write(piece);
  if (plan.ending === "end") out.end();
  else if (plan.ending === "cut" || cutsStall) out.write("", () => out.socket?.end());
}
