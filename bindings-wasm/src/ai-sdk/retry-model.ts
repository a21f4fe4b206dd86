import { retryStream } from "ritenta";
import type { Cost } from "../call/attempt.js";
import type { Durations, RunOptions } from "../call/options.js";
import { badOption, PolicyError } from "../errors.js";
import type { Targets } from "../limits/targets.js";
import { CHECK_OPTIONS } from "../stream/symbols.js";
import {
  type Call,
  embeddingLimits,
  imageLimits,
  kindOf,
  lineupOf,
  type Model,
  type ModelTarget,
  supportedUrls,
  type WholeMethod,
} from "./models.js";
import { type StepOptions, Steps } from "./steps.js";

type MethodOf<Wrapped> = Extract<Wrapped[keyof Wrapped & ("doGenerate" | "doEmbed")], (call: never) => unknown>;
type CallOf<Wrapped> = Parameters<MethodOf<Wrapped>>[0];

/** `until` is given what the model returned for one step. It is asked about a stream only if that ends with no content. */
export interface ModelOptions<Wrapped extends Model = Model>
  extends Omit<RunOptions<Awaited<ReturnType<MethodOf<Wrapped>>>, never>, "fallback"> {
  /** What each attempt uses of a pacer's `limits`. `tokens` is estimated if it is left out, and the usage settles it. */
  cost?: Cost | ((call: CallOf<Wrapped>) => Cost) | undefined;
  /** With `false`, a stream may end without a finish reason. */
  checkEnd?: boolean | undefined;
}

/** The options of `retry` and `retryStream` that a model does not take. */
const INSTEAD = {
  targets: "give them in place of the model",
  fallback: "add another model to the list",
  idempotencyKey: "a model's call has no key",
  isContent: "the parts of a model's stream are known",
};

function checkOptions(options: StepOptions): void {
  if (typeof options !== "object" || options === null) throw badOption("the options", "must be an object", options);
  for (const [name, advice] of Object.entries(INSTEAD))
    if (Reflect.get(options, name) != null) throw new PolicyError(`${name} is not an option here; ${advice}`, name);
  const { until, cost, ...rest } = options;
  if (until != null && typeof until !== "function") throw badOption("until", "must be a function", until);
  // A Policy that is given as the options has no keys, and the check knows it only whole.
  const checked =
    Object.keys(options).length === 0 ? options : { ...rest, cost: typeof cost === "function" ? {} : cost };
  Reflect.get(retryStream, CHECK_OPTIONS)(checked);
}

/**
 * A model for the AI SDK that retries, and fails over if it is given several. Each step is a run of its own, so no
 * tool runs twice. Make one for the app, or give it `Targets`: they remember which models are in trouble.
 */
export function retryModel<Wrapped extends Model, Text extends string = string>(
  models: Wrapped | readonly Wrapped[],
  options?: ModelOptions<Wrapped> & Durations<Text>,
): Wrapped;
export function retryModel<Entry extends ModelTarget, Text extends string = string>(
  models: Targets<Entry>,
  options?: ModelOptions<Entry["model"]> & Durations<Text>,
): Entry["model"];
export function retryModel(models: unknown, options: unknown = {}): object {
  checkOptions(options as StepOptions);
  const lineup = lineupOf(models);
  const steps = new Steps(lineup, { ...(options as StepOptions) });
  const { specificationVersion, provider, modelId } = lineup.all[0];
  const names = { specificationVersion, provider, modelId };
  const whole = (method: WholeMethod) => ({ [method]: (call: Call) => steps.whole(method, call) });
  switch (kindOf(lineup.all[0])) {
    case "embedding":
      return { ...names, ...embeddingLimits(lineup.all), ...whole("doEmbed") };
    case "image":
      return { ...names, ...imageLimits(lineup.all), ...whole("doGenerate") };
    case "audio":
      return {
        ...names,
        ...whole("doGenerate"),
        ...(lineup.all.every((model) => "doGenerateFromUrl" in model) && whole("doGenerateFromUrl")),
        // Live audio can be sent only once, so it goes to the first model as it is.
        doStream: lineup.all[0].doStream?.bind(lineup.all[0]),
      };
    default:
      return {
        ...names,
        get supportedUrls() {
          return supportedUrls(lineup.all);
        },
        ...whole("doGenerate"),
        doStream: (call: Call) => steps.stream(call),
      };
  }
}
