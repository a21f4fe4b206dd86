"use client";
import { type ReactElement, type SyntheticEvent, useState } from "react";
import type { Line } from "./api/chat/route";

interface Turn {
  id: number;
  prompt: string;
  steps: { id: number; words: string }[];
  text: string;
}

async function* linesFor(prompt: string): AsyncGenerator<Line> {
  const response = await fetch("/api/chat", { method: "POST", body: prompt });
  if (!response.ok || !response.body) throw new Error(`the route answered ${response.status}`);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop() ?? "";
    yield* lines.map((line): Line => JSON.parse(line));
  }
}

function withLine(turn: Turn, line: Line): Turn {
  if ("text" in line) return { ...turn, text: turn.text + line.text };
  return { ...turn, steps: [...turn.steps, { id: turn.steps.length, words: line.step }] };
}

export default function Chat(): ReactElement {
  const [turns, setTurns] = useState<Turn[]>([]);
  const [prompt, setPrompt] = useState("Why retry with jitter?");
  const [isBusy, setBusy] = useState(false);

  async function ask(event: SyntheticEvent): Promise<void> {
    event.preventDefault();
    const id = turns.length;
    const add = (line: Line): void => setTurns((all) => all.with(id, withLine(all[id], line)));
    setTurns([...turns, { id, prompt, steps: [], text: "" }]);
    setPrompt("");
    setBusy(true);
    try {
      for await (const line of linesFor(prompt)) add(line);
    } catch (error) {
      add({ step: `The connection failed: ${error}` });
    }
    setBusy(false);
  }

  return (
    <main>
      <h1>Ritenta chat</h1>
      <p>Each question stands alone. Above its answer you can see every retry, wait and failover as it happens.</p>
      <div role="log">
        {turns.map((turn) => (
          <article key={turn.id}>
            <h2>{turn.prompt}</h2>
            <ol>
              {turn.steps.map(({ id, words }) => (
                <li key={id}>{words}</li>
              ))}
            </ol>
            <p>{turn.text}</p>
          </article>
        ))}
      </div>
      <form onSubmit={ask}>
        <input aria-label="Question" value={prompt} onChange={({ target }) => setPrompt(target.value)} required />
        <button type="submit" disabled={isBusy}>
          Ask
        </button>
      </form>
    </main>
  );
}
