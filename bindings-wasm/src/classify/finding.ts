// What an error or a failed reply shows. Only the core can read it.
import { type Core, core } from "../wasm/instance.js";

export type Finding = Uint8Array;

/** The finding that the last call into wasm has made. */
export const takeFinding = (): Finding => core().finding.read();

/** The wasm module, with this finding in its register. */
export function withFinding(finding: Finding): Core["wasm"] {
  core().finding.write(finding);
  return core().wasm;
}

/** That of a request which got no answer, or only a part of one. */
export function unanswered(): Finding {
  core().wasm.unanswered();
  return takeFinding();
}

/** The same, where an earlier request of the attempt may have been accepted. */
export function withDoubt(finding: Finding): Finding {
  withFinding(finding).add_doubt();
  return takeFinding();
}
