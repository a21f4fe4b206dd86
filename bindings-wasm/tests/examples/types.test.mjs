// What the compiler accepts and refuses. A `@ts-expect-error` with no error fails the check, so each is an assertion.
import { test } from "node:test";
import { writeModules } from "./typescript.mjs";

const IMPORTS = `
  import { type Attempt, createFetch, Targets, type Duration, type FetchOptions, type RetryOptions, retry, retryStream, transient } from "ritenta";
  import { withTelemetry } from "ritenta/opentelemetry";
  import { fetch as undici } from "undici";`;

const CASES = {
  "a duration that is written out starts with a number": `
    // @ts-expect-error
    retry(() => 1, { deadline: "soon" });
    // @ts-expect-error
    retry(() => 1, { deadline: "5s", maxDelay: "long", until: (result) => result > 0 });
    // @ts-expect-error
    createFetch({ attemptTimeout: "none" });
    // @ts-expect-error
    retryStream(async function* () {}, { idleTimeout: "never" });
    retry(() => 1, { deadline: "2m 30s", initialDelay: ".5s", maxDelay: 5, attemptTimeout: undefined, jitter: "full" });`,
  "a duration whose text is not known is left to the run": `
    declare const text: string, duration: Duration, count: number, branded: string & { brand: "duration" };
    declare const options: RetryOptions<number>, fetchOptions: FetchOptions;
    for (const deadline of [text, duration]) retry(() => 1, { deadline });
    retry(() => 1, { deadline: \`\${count}s\`, maxDelay: branded });
    retry<number>(() => 1, options);
    retry(() => 1, withTelemetry({ deadline: "5s" }));
    createFetch({ ...fetchOptions, deadline: process.env.DEADLINE });
    export const passOn = <Options extends RetryOptions<number>>(given: Options) => retry(() => 1, given);`,
  "a rule of createFetch must take a Response as well as an error": `
    createFetch({ on: [(failure: Error | Response) => "status" in failure || undefined, transient] });
    createFetch({ on: (failure) => (failure as { code?: string }).code === "EPIPE" });
    // @ts-expect-error
    createFetch({ on: (error: Error) => error.message === "" });
    // @ts-expect-error
    createFetch({ on: (response: Response) => response.ok });`,
  "work may be typed with Attempt, and a target keeps its own fields": `
    const work = ({ attempt }: Attempt) => attempt;
    retry(work);
    retry(({ target }) => target.size?.toFixed(), { targets: new Targets(["small", { name: "large", size: 2 }]) });`,
  "retryModel gives a model of the type that it was given": `
    import { createOpenAI } from "@ai-sdk/openai";
    import { embed, gateway, generateImage, streamText } from "ai";
    import { retryModel } from "ritenta/ai-sdk";
    const openai = createOpenAI();
    const targets = new Targets([{ name: "a", model: openai("a") }, { name: "b", model: openai.chat("b") }]);
    streamText({ model: retryModel(targets, { until: ({ finishReason }) => finishReason.unified === "stop" }), prompt: "" });
    streamText({ model: retryModel([openai("a")], { cost: ({ prompt }) => ({ tokens: prompt.length }) }), prompt: "" });
    embed({ model: retryModel(openai.embedding("a"), { cost: ({ values }) => ({ texts: values.length }) }), value: "" });
    generateImage({ model: retryModel(openai.image("a")), prompt: "" });
    // @ts-expect-error
    retryModel(gateway.videoModel("a"));
    // @ts-expect-error
    embed({ model: retryModel(openai("a")), value: "" });
    // @ts-expect-error
    retryModel(openai("a"), { deadline: "soon" });`,
  "undici's fetch is accepted": "export const send: typeof fetch = createFetch({ fetch: undici });",
};

for (const [name, code] of Object.entries(CASES)) {
  test(name, () => void writeModules("types", [IMPORTS + code]));
}
