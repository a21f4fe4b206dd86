// A response that a function returns. It may be a failure, though nothing was thrown.
import { isObject } from "../telemetry/report.js";
import { type Examination, examineWithBody } from "./classify.js";
import { withFinding } from "./finding.js";

/** The fields of a response of fetch, of axios or of got. */
export interface Returned {
  readonly status?: unknown;
  readonly statusCode?: unknown;
  readonly headers?: object;
  readonly body?: { cancel?(): Promise<void> } | null;
  readonly clone?: unknown;
  readonly config?: { method?: string };
  readonly request?: { options?: { method?: string } };
}

const methodOf = ({ config, request }: Returned): string | undefined => config?.method ?? request?.options?.method;

/** This runs on every result, so it looks at the status first. */
export function isFailedResponse(result: unknown): result is Returned {
  if (!isObject(result)) return false;
  try {
    const response: Returned = result;
    const status = response.status ?? response.statusCode;
    if (typeof status !== "number" || status < 400 || !isObject(response.headers)) return false;
    return typeof response.clone === "function" || (isObject(response.request) && methodOf(response) !== undefined);
  } catch {
    return false;
  }
}

/** What the response shows, and whether its request must not be repeated. One that is an answer gives nothing. */
export async function examineResponse(
  response: Returned,
  isInBatch: boolean,
): Promise<[Examination, isUnsafe: boolean] | undefined> {
  const examined = await examineWithBody({ response, request: response.request });
  const method = `${methodOf(response) ?? ""}`;
  const isUnsafe = withFinding(examined.found).judge_returned(method, isInBatch);
  return isUnsafe === undefined ? undefined : [examined, isUnsafe];
}
