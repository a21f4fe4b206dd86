"use client";
import { type MouseEvent, type ReactElement, type SyntheticEvent, useEffect, useRef, useState } from "react";
import type { Line } from "./api/chat/route";
import { Progress } from "./progress";

interface Turn {
  id: number;
  prompt: string;
  steps: { id: number; words: string }[];
  /** When the current attempt began, or the next will. */
  asksAt: number;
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
  const steps = [...turn.steps, { id: turn.steps.length, words: line.step }];
  return { ...turn, steps, asksAt: Date.now() + (line.wait ?? 0) };
}

export default function Chat(): ReactElement {
  const [turns, setTurns] = useState<Turn[]>([]);
  const [isReady, setReady] = useState(false);
  const [asking, setAsking] = useState<AbortController>();
  const input = useRef<HTMLInputElement>(null);
  const scroller = useRef<HTMLDivElement>(null);
  useEffect(() => setReady(true), []);

  async function ask(event: SyntheticEvent): Promise<void> {
    event.preventDefault();
    // The field holds the question itself, since it may have been typed before the scripts had loaded.
    const field = input.current;
    if (asking || !field) return;
    const [id, prompt, controller] = [turns.length, field.value, new AbortController()];
    function add(line: Line): void {
      setTurns((all) => all.with(id, withLine(all[id], line)));
      // A question that got no whole answer comes back, unless another has been typed since.
      if ("stop" in line && field) field.value ||= prompt;
    }
    setTurns([...turns, { id, prompt, steps: [], asksAt: Date.now(), text: "" }]);
    field.value = "";
    setAsking(controller);
    field.focus();
    scroller.current?.scrollTo(0, 0);
    try {
      for await (const line of linesFor(prompt, controller.signal)) add(line);
    } catch {
      add({ stop: controller.signal.aborted ? "You stopped it." : "The connection to the app failed. Try again." });
    }
    setAsking(undefined);
  }

  function stop(event: MouseEvent): void {
    // The second click of a double click on Ask lands here.
    if (event.detail < 2) asking?.abort();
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
              {asking && turn.id === turns.length - 1 && !turn.text && !turn.stop && (
                <Progress key={turn.asksAt} asksAt={turn.asksAt} />
              )}
              <p className="answer">{turn.text}</p>
              {turn.stop && <p className="stop">{turn.stop}</p>}
            </article>
          ))}
        </div>
      </div>
      <form onSubmit={ask}>
        <input ref={input} aria-label="Question" defaultValue="Why retry with jitter?" required />
        {asking ? (
          <button key="stop" type="button" onClick={stop}>
            Stop
          </button>
        ) : (
          <button key="ask" type="submit" disabled={!isReady}>
            Ask
          </button>
        )}
      </form>
    </main>
  );
}
