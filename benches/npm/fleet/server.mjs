// A service with a limit of requests and of tokens, which a request states in its query.
import { once } from "node:events";
import { createServer } from "node:http";

const LATENCY = 30;

/** Each kind of limit gives what is left at a time, takes an amount, and says when it will have room for one. */
const ALGORITHMS = {
  "fixed windows"(most, span) {
    let [window, used] = [0, 0];
    return {
      left(now) {
        if (Math.floor(now / span) !== window) [window, used] = [Math.floor(now / span), 0];
        return most - used;
      },
      take: (amount) => (used += amount),
      wait: (_, now) => span - (now % span),
    };
  },
  "a sliding window"(most, span) {
    let log = [];
    return {
      left(now) {
        log = log.filter(({ at }) => at + span > now);
        return log.reduce((left, { amount }) => left - amount, most);
      },
      take: (amount, at) => log.push({ amount, at }),
      wait: (_, now) => log[0].at + span - now,
    };
  },
  "a token bucket"(most, span) {
    let [level, at] = [most, 0];
    return {
      left(now) {
        [level, at] = [Math.min(most, level + ((now - at) * most) / span), now];
        return level;
      },
      take: (amount) => (level -= amount),
      wait: (amount) => ((amount - level) * span) / most,
    };
  },
};

/** The headers with which a provider reports a token bucket. `full` is the time until it is. */
const HEADERS = {
  OpenAI: (name, most, left, full) => ({
    [`x-ratelimit-limit-${name}`]: most,
    [`x-ratelimit-remaining-${name}`]: left,
    [`x-ratelimit-reset-${name}`]: `${Math.ceil(full)}ms`,
  }),
  Anthropic: (name, most, left, full) => ({
    [`anthropic-ratelimit-${name}-limit`]: most,
    [`anthropic-ratelimit-${name}-remaining`]: left,
    [`anthropic-ratelimit-${name}-reset`]: new Date(Math.ceil((Date.now() + full) / 1000) * 1000)
      .toISOString()
      .replace(".000", ""),
  }),
};

export async function startServer({ algorithm = "a token bucket", limits = {}, span, headers, isDown }) {
  const meters = Object.entries(limits).map(([name, most]) => ({ name, most, ...ALGORITHMS[algorithm](most, span) }));
  const log = [];
  const server = createServer((request, response) => {
    if (request.url === "/warm") return void response.end();
    const at = performance.now();
    const now = at - (log[0]?.at ?? at);
    const cost = { requests: 1, tokens: Number(request.url.split("tokens=")[1]) };
    const short = meters.filter(({ name, left }) => left(now) < cost[name]);
    const status = isDown ? 500 : short.length > 0 ? 429 : 200;
    log.push({ at, status });
    const head = {};
    if (status === 429)
      head["retry-after"] = Math.ceil(Math.max(...short.map(({ name, wait }) => wait(cost[name], now))) / 1000);
    for (const { name, most, left, take, wait } of meters) {
      if (status === 200) take(cost[name], now);
      if (headers) Object.assign(head, HEADERS[headers](name, most, Math.floor(left(now)), wait(most, now)));
    }
    setTimeout(() => response.writeHead(status, head).end(), LATENCY);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${server.address().port}`, log, stop: () => server.close().closeAllConnections() };
}
