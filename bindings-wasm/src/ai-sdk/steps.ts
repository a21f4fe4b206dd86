// One call of a model, which is one step of the SDK's, as one run.
import { retry, retryStream } from "ritenta";
import { either } from "../base/abort.js";
import type { Attempt, Cost, LazyAttempt } from "../call/attempt.js";
import { noteEffect } from "../call/nesting.js";
import type { RetryOptions } from "../call/options.js";
import { ownScope } from "../call/scopes.js";
import { UNTIL_EMPTY } from "../stream/symbols.js";
import type { Answer, AnyModel, Call, Lineup, ModelTarget, Part, Streamed } from "./models.js";
import { streamOf, watched } from "./parts.js";
import { estimateTokens, usedTokens } from "./tokens.js";

type Entry = ModelTarget<AnyModel>;
type RunSettings = RetryOptions<Answer, never, Entry>;

export type StepOptions = Omit<RunSettings, "cost" | "fallback" | "targets"> & {
  cost?: Cost | ((call: Call) => Cost) | undefined;
  checkEnd?: boolean | undefined;
};

/** The SDK retries only an error that says it may, and this one has had all of its attempts. */
function rethrowAsFinal(error: unknown): never {
  if ((error as { isRetryable?: unknown } | undefined)?.isRetryable) Reflect.set(error as object, "isRetryable", false);
  throw error;
}

/** Shows the pacer the headers of the reply, whether or not it was a failure. */
async function send<Reply extends Answer>(attempt: Attempt, sending: PromiseLike<Reply>): Promise<Reply> {
  const observe = (headers: object | undefined): void => headers && (attempt as LazyAttempt).observe(headers);
  try {
    const reply = await sending;
    observe(reply.response?.headers);
    return reply;
  } catch (error) {
    observe((error as { responseHeaders?: object } | undefined)?.responseHeaders);
    throw error;
  }
}

function settle(attempt: Attempt, usage: unknown): void {
  const tokens = usedTokens(usage);
  if (tokens !== undefined) attempt.settle({ tokens });
}

const callsTool = (part: Part): boolean => part.type === "tool-call";

export class Steps {
  readonly #lineup: Lineup;
  readonly #options: StepOptions;
  readonly #hasPacer: boolean;

  constructor(lineup: Lineup, options: StepOptions) {
    this.#lineup = lineup;
    this.#options = options;
    this.#hasPacer = options.pacer != null || lineup.targets?.all.some(({ pacer }) => pacer) === true;
  }

  async whole(method: "doGenerate" | "doEmbed", call: Call): Promise<Answer> {
    const outer = ownScope();
    const ask = this.#operation(async (model, attempt): Promise<Answer> => {
      const answer = await send(attempt, model[method]({ ...call, abortSignal: attempt.signal }));
      settle(attempt, answer.usage);
      return { ...answer, response: { ...answer.response, modelId: answer.response?.modelId ?? model.modelId } };
    });
    const answer = await retry(ask, this.#settings(call)).catch(rethrowAsFinal);
    if (answer.content?.some(callsTool)) noteEffect(outer);
    return answer;
  }

  async stream(call: Call): Promise<Streamed> {
    const outer = ownScope();
    // A hedge and its rival are open at once, so the first part that is delivered shows which of them won.
    const origins = new Map<Part | undefined, readonly [AnyModel, Streamed]>();
    const reported = new Set<unknown>();
    const open = this.#operation(async (model, attempt) => {
      const opened = await send(attempt, model.doStream({ ...call, abortSignal: attempt.signal }));
      origins.set(undefined, [model, opened]);
      let count = 0;
      return watched(opened.stream, (part) => {
        if (count++ === 0) origins.set(part, [model, opened]);
        if (part.type === "finish") settle(attempt, part.usage);
        else if (part.type === "error") reported.add(part.error);
        else if (callsTool(part)) noteEffect(outer);
      });
    });
    const { until, fallback: _, ...settings } = this.#settings(call);
    const options = {
      ...settings,
      checkEnd: this.#options.checkEnd,
      [UNTIL_EMPTY]: until && ((finish: Part) => until({ ...finish, content: [] })),
    };
    const parts = (await retryStream(open, options).catch(rethrowAsFinal))[Symbol.asyncIterator]();
    const first: Part | undefined = (await parts.next()).value;
    const [{ modelId }, opened] = origins.get(first) as readonly [AnyModel, Streamed];
    const named = { type: "response-metadata", modelId };
    const opening = first?.type === "stream-start" ? [first, named] : [named, first ?? []].flat();
    return { ...opened, stream: streamOf(opening, parts, (error) => reported.has(error)) };
  }

  /** Events and nested runs know an operation by its name, so it is named after its models. */
  #operation<Result>(use: (model: AnyModel, attempt: Attempt) => Result): (attempt: Attempt<Entry>) => Result {
    const { all } = this.#lineup;
    const operation = (attempt: Attempt<Entry | undefined>): Result => use(attempt.target?.model ?? all[0], attempt);
    return Object.defineProperty(operation, "name", { value: all.map(({ modelId }) => modelId).join() });
  }

  #settings(call: Call): RunSettings {
    const { cost, checkEnd: _, signal, idempotent, ...rest } = this.#options;
    const given = typeof cost === "function" ? cost(call) : cost;
    return {
      ...rest,
      // Asking a model again repeats no tool, and the SDK's own retries assume as much.
      idempotent: idempotent ?? true,
      targets: this.#lineup.targets,
      signal: either(call.abortSignal, signal),
      cost: this.#hasPacer ? { ...given, tokens: given?.tokens ?? estimateTokens(call) } : given,
    };
  }
}
