// The AI SDK's models, known by their shape so that nothing of the SDK is imported, and what a list of them has in common.
import { Targets } from "ritenta";
import { badOption, PolicyError } from "../errors.js";
import type { Target } from "../limits/targets.js";

interface Named {
  readonly specificationVersion: string;
  readonly provider: string;
  readonly modelId: string;
  /** A video is a job that is started and then polled, so its model cannot be retried as one call. */
  readonly maxVideosPerCall?: never;
}

type Method = (call: never) => unknown;

/** A language, embedding, image, speech or transcription model of the AI SDK. */
export type Model = Named & ({ readonly doGenerate: Method } | { readonly doEmbed: Method });

/** An entry of the `Targets` that `retryModel` takes. */
export interface ModelTarget<Wrapped extends Model = Model> extends Target {
  readonly model: Wrapped;
}

/** @internal The fields of a model's call that are read here. */
export interface Call {
  readonly abortSignal?: AbortSignal;
  readonly prompt?: unknown;
  readonly tools?: unknown;
  readonly values?: unknown;
  readonly maxOutputTokens?: number;
  readonly responseFormat?: { readonly type: string };
}

/** @internal One part of a stream, or of a result's content. */
export interface Part {
  readonly type: string;
  readonly text?: string;
  readonly error?: unknown;
  readonly usage?: unknown;
  readonly modelId?: string;
}

/** @internal */
export interface Answer {
  readonly response?: { readonly headers?: object | undefined; readonly modelId?: string | undefined };
  readonly content?: readonly Part[];
  readonly usage?: unknown;
}

/** @internal */
export type Streamed = Answer & { readonly stream: ReadableStream<Part>; readonly request?: object };

/** @internal The methods that give a whole answer. */
export type WholeMethod = "doGenerate" | "doGenerateFromUrl" | "doEmbed";

type Count = number | undefined;
type UrlPatterns = Record<string, RegExp[]>;

/** @internal Each kind of model has only some of these fields. */
export interface AnyModel extends Named {
  doGenerate(call: Call): PromiseLike<Answer>;
  doStream(call: Call): PromiseLike<Streamed>;
  readonly supportedUrls: UrlPatterns | PromiseLike<UrlPatterns>;
  doEmbed(call: Call): PromiseLike<Answer>;
  readonly maxEmbeddingsPerCall: number | undefined | PromiseLike<number | undefined>;
  readonly supportsParallelCalls: boolean | PromiseLike<boolean>;
  readonly maxImagesPerCall: Count | ((model: { modelId: string }) => Count | PromiseLike<Count>);
  readonly supportsFileInputs: unknown;
  readonly supportsMaskInputs: unknown;
  doGenerateFromUrl(call: Call): PromiseLike<Answer>;
}

/** @internal */
export interface Lineup {
  readonly all: readonly [AnyModel, ...AnyModel[]];
  /** One model alone has none, so it is never benched. */
  readonly targets: Targets<ModelTarget<AnyModel>> | undefined;
}

/** @internal */
export function kindOf(model: AnyModel | undefined): "language" | "embedding" | "image" | "audio" | undefined {
  if (typeof model?.doEmbed === "function") return "embedding";
  if (typeof model?.doGenerate !== "function" || "maxVideosPerCall" in model) return undefined;
  if ("maxImagesPerCall" in model) return "image";
  return "supportedUrls" in model ? "language" : "audio";
}

function checkModels(models: readonly (AnyModel | undefined)[]): asserts models is Lineup["all"] {
  const [first] = models;
  if (models.length === 0) throw new PolicyError("retryModel needs at least one model", "model");
  for (const model of models) {
    if (!model || kindOf(model) === undefined) {
      const kinds = "a language, embedding, image, speech or transcription model";
      throw badOption("model", `must be ${kinds}, such as gateway("openai/gpt-5")`, model);
    }
    if (first && (kindOf(model) !== kindOf(first) || model.specificationVersion !== first.specificationVersion))
      throw new PolicyError("the models must be of one kind, and their providers for one version of the SDK", "model");
  }
}

/** @internal */
export function lineupOf(given: unknown): Lineup {
  const entries = (given as Lineup["targets"])?.all;
  const all = Array.isArray(entries) ? entries.map((entry) => entry.model) : [given as AnyModel].flat();
  checkModels(all);
  if (entries) return { all, targets: given as Lineup["targets"] };
  if (all.length === 1) return { all, targets: undefined };

  const ids = all.map(({ modelId }) => modelId);
  if (kindOf(all[0]) === "embedding" && new Set(ids).size > 1) {
    const advice = "if these names are one model, give them as Targets";
    throw new PolicyError(`the vectors of different embedding models cannot be compared; ${advice}`, "model");
  }
  const nameOf = (id: string, index: number): string => (ids.indexOf(id) === index ? id : `${id} (${index + 1})`);
  return { all, targets: new Targets(all.map((model, index) => ({ name: nameOf(model.modelId, index), model }))) };
}

/**
 * @internal The SDK downloads a file unless its URL matches. So a pattern for the whole web is kept only if every
 * model has it. One for a provider's own addresses is always kept, since those cannot be downloaded.
 */
export async function supportedUrls(models: Lineup["all"]): Promise<UrlPatterns> {
  const [first = {}, ...others] = await Promise.all(models.map((model) => model.supportedUrls));
  const isKept = (type: string, pattern: RegExp): boolean =>
    "https://example.com/file".search(pattern) < 0 ||
    others.every((other) => other[type]?.some(({ source }) => source === pattern.source));
  return Object.fromEntries(
    Object.entries(first).map(([type, all]) => [type, all.filter((each) => isKept(type, each))]),
  );
}

/** @internal A batch must fit whichever model gets it. */
export function embeddingLimits(models: Lineup["all"]): object {
  // The SDK keeps its newer limits under symbols.
  const symbols = Object.getOwnPropertySymbols(models[0]).map((key) => [key, Reflect.get(models[0], key)]);
  const sizes = Promise.all(models.map((model) => model.maxEmbeddingsPerCall));
  return {
    ...Object.fromEntries(symbols),
    maxEmbeddingsPerCall: sizes.then((all) => Math.min(...all.map((size) => size ?? Number.POSITIVE_INFINITY))),
    supportsParallelCalls: Promise.all(models.map((model) => model.supportsParallelCalls)).then((all) =>
      all.every(Boolean),
    ),
  };
}

/** @internal A request for images must fit whichever model gets it. The SDK takes a model with no limit for one of 1. */
export function imageLimits(models: Lineup["all"]): object {
  const limitOf = async ({ maxImagesPerCall: limit, modelId }: AnyModel): Promise<number> =>
    (typeof limit === "function" ? await limit({ modelId }) : limit) ?? 1;
  const { supportsFileInputs, supportsMaskInputs } = models[0];
  const maxImagesPerCall = async (): Promise<number> => Math.min(...(await Promise.all(models.map(limitOf))));
  return { supportsFileInputs, supportsMaskInputs, maxImagesPerCall };
}
