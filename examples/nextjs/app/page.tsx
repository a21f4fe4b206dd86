"use client";
import { type ReactElement, type SyntheticEvent, useRef, useState } from "react";
import type { Line } from "./api/chat/route";

interface Turn {
  id: number;
  prompt: string;
  steps: { id: number; words: string }[];
  text: string;
  stop?: string;
}

async function* linesFor(prompt: string, signal: AbortSignal): AsyncGenerator<Line> {
  const response = await fetch("/api/chat", { method: "POST", body: prompt, signal });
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
  if ("stop" in line) return { ...turn, stop: line.stop };
  return { ...turn, steps: [...turn.steps, { id: turn.steps.length, words: line.step }] };
}

export default function Chat(): ReactElement {
  const [turns, setTurns] = useState<Turn[]>([]);
  const [prompt, setPrompt] = useState("Why retry with jitter?");
  const [asking, setAsking] = useState<AbortController>();
  const input = useRef<HTMLInputElement>(null);
  const scroller = useRef<HTMLDivElement>(null);

  async function ask(event: SyntheticEvent): Promise<void> {
    event.preventDefault();
    if (asking) return;
    const [id, controller] = [turns.length, new AbortController()];
    function add(line: Line): void {
      setTurns((all) => all.with(id, withLine(all[id], line)));
      // A question that got no whole answer comes back, unless another has been typed since.
      if ("stop" in line) setPrompt((typed) => typed || prompt);
    }
    setTurns([...turns, { id, prompt, steps: [], text: "" }]);
    setPrompt("");
    setAsking(controller);
    input.current?.focus();
    scroller.current?.scrollTo(0, 0);
    try {
      for await (const line of linesFor(prompt, controller.signal)) add(line);
    } catch {
      add({ stop: controller.signal.aborted ? "You stopped it." : "The connection to the app failed. Try again." });
    }
    setAsking(undefined);
  }

  function stop(): void {
    asking?.abort();
    input.current?.focus();
  }

  return (
    <main>
      <h1>Ritenta chat</h1>
      <div className="scroller" ref={scroller}>
        <div role="log">
          <p>Each question stands alone. Above its answer you can see every retry, wait and failover as it happens.</p>
          {turns.map((turn) => (
            <article key={turn.id}>
              <h2>{turn.prompt}</h2>
              <ol>
                {turn.steps.map(({ id, words }) => (
                  <li key={id}>{words}</li>
                ))}
              </ol>
              <p className="answer">{turn.text}</p>
              {turn.stop && <p className="stop">{turn.stop}</p>}
            </article>
          ))}
        </div>
      </div>
      <form onSubmit={ask}>
        <input
          ref={input}
          aria-label="Question"
          value={prompt}
          onChange={({ target }) => setPrompt(target.value)}
          required
        />
        {asking ? (
          <button key="stop" type="button" onClick={stop}>
            Stop
          </button>
        ) : (
          <button key="ask" type="submit">
            Ask
          </button>
        )}
      </form>
    </main>
  );
}
