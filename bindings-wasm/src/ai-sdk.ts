export type { Model, ModelTarget } from "./ai-sdk/models.js";
export { type ModelOptions, retryModel } from "./ai-sdk/retry-model.js";
