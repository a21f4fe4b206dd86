// One call of a model, which is one step of the SDK's, as one run.
import { retry, retryStream } from "ritenta";
import { either } from "../base/abort.js";
import type { Attempt, Cost, LazyAttempt } from "../call/attempt.js";
import { noteEffect } from "../call/nesting.js";
import type { RetryOptions } from "../call/options.js";
import { ownScope } from "../call/scopes.js";
import type { slipIn } from "../stream/errors.js";
import { SLIP_IN, UNTIL_EMPTY } from "../stream/symbols.js";
import { rethrowAsFinal } from "./final.js";
import type { Answer, AnyModel, Call, Lineup, ModelTarget, Part, Streamed, WholeMethod } from "./models.js";
import { Relay } from "./relay.js";
import { estimateTokens, usedTokens } from "./tokens.js";

type Entry = ModelTarget<AnyModel>;
type RunSettings = RetryOptions<Answer, never, Entry>;

export type StepOptions = Omit<RunSettings, "cost" | "fallback" | "targets"> & {
  cost?: Cost | ((call: Call) => Cost) | undefined;
  checkEnd?: boolean | undefined;
};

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

/** The gateway passes on whatever its server sent, and the SDK is left to find fault with that. */
const contentOf = ({ content }: Answer): readonly Part[] => (Array.isArray(content) ? content : []);

/** Whether JSON was asked for, and the text of the answer is none. */
function hasBadJson({ responseFormat }: Call, answer: Answer): boolean {
  const content = contentOf(answer);
  if (responseFormat?.type !== "json" || content.some(callsTool)) return false;
  try {
    JSON.parse(content.map((part) => (part.type === "text" ? part.text : "")).join(""));
    return false;
  } catch {
    return true;
  }
}

export class Steps {
  readonly #lineup: Lineup;
  readonly #options: StepOptions;
  readonly #hasPacer: boolean;

  constructor(lineup: Lineup, options: StepOptions) {
    this.#lineup = lineup;
    this.#options = options;
    this.#hasPacer = options.pacer != null || lineup.targets?.all.some(({ pacer }) => pacer) === true;
  }

  async whole(method: WholeMethod, call: Call): Promise<Answer> {
    const outer = ownScope();
    const findSlip: typeof slipIn = Reflect.get(retryStream, SLIP_IN);
    let slipped: Answer | undefined;
    const ask = this.#operation(async (model, attempt): Promise<Answer> => {
      const given = await send(attempt, model[method]({ ...call, abortSignal: attempt.signal }));
      settle(attempt, given.usage);
      const answer = { ...given, response: { ...given.response, modelId: given.response?.modelId ?? model.modelId } };
      const slip = this.#options.until ? undefined : findSlip(answer, hasBadJson(call, answer));
      if (slip === undefined) return answer;
      slipped = answer;
      throw slip;
    });
    const settings = this.#settings(call);
    // The bare model would have given an answer that slipped, so no later failure takes its place.
    const orSlipped = (error: unknown): Answer =>
      slipped && !settings.signal?.aborted ? slipped : rethrowAsFinal(error);
    const answer = await retry(ask, settings).catch(orSlipped);
    if (contentOf(answer).some(callsTool)) noteEffect(outer);
    return answer;
  }

  stream(call: Call): Promise<Streamed> {
    const outer = ownScope();
    const { until, fallback: _, signal, ...settings } = this.#settings(call);
    const relay = new Relay(this.#lineup.all[0], signal ?? undefined);
    const open = this.#operation(async (model, attempt) => {
      const opened = await send(attempt, model.doStream({ ...call, abortSignal: attempt.signal }));
      return relay.watch(model, opened, (part) => {
        if (part.type === "finish") settle(attempt, part.usage);
        else if (callsTool(part)) noteEffect(outer);
      });
    });
    const options = {
      ...settings,
      signal: either(signal ?? undefined, relay.signal),
      checkEnd: this.#options.checkEnd,
      [UNTIL_EMPTY]: until && ((finish: Part) => until({ ...finish, content: [] })),
    };
    return relay.open(() => retryStream(open, options).catch(rethrowAsFinal));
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
