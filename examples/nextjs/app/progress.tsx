import { type ReactElement, useEffect, useState } from "react";

/** Counts down to the time at which a model is asked, and then counts the seconds that it takes to begin. */
export function Progress({ asksAt }: { asksAt: number }): ReactElement {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 250);
    return () => clearInterval(timer);
  }, []);
  const seconds = (asksAt - now) / 1000;
  return (
    <p role="timer">
      {seconds > 0 ? `Asking in ${Math.ceil(seconds)} s.` : `Waiting for the model: ${Math.floor(-seconds)} s.`}
    </p>
  );
}
