// Finds out whether a version answers requests that are shaped as its config says.
import { messageOf } from '../../support/text.js';
import { configuredTensors } from '../config/config.js';
import { madeUpRequests } from '../config/samples.js';
import { invalid } from '../protocol/errors.js';
import { type InferRequest, requestOf } from '../protocol/messages.js';
import { withDeadline } from '../protocol/waiting.js';
import { rehearsal } from './open-version.js';
import type { ServedVersion } from './served-version.js';

/** Higher is worse. A misfit is an answer whose shape is not the config's. */
export const GRADE = { sound: 0, misfit: 1, failed: 2 } as const;

export interface Verdict {
  readonly grade: (typeof GRADE)[keyof typeof GRADE];
  readonly reason?: string;
  /** No request could be made up, so nothing is known against it. */
  readonly isUntried?: true;
}

/** Made-up values may send a model into a loop that never ends. */
const ATTEMPT_MS = 30_000;

/** What the version has shown so far, for one that has answered something. */
export function verdictOnAnswers({ parts }: ServedVersion): Verdict {
  const [misfit] = parts.outputRules.misfits.values();
  return misfit === undefined ? { grade: GRADE.sound } : { grade: GRADE.misfit, reason: misfit };
}

/** One answer is enough. `real` is a request that the model's other version answered, and is tried last. */
export async function tryVersion(served: ServedVersion, signal: AbortSignal, real?: InferRequest): Promise<Verdict> {
  // Its warm-up was a trial.
  if (served.source.config.model_warmup.length > 0) return verdictOnAnswers(served);
  let first: unknown;
  let isLate = false;
  const late = () => {
    isLate = true;
    return invalid(`It gave no answer in ${ATTEMPT_MS / 1000} s.`);
  };
  for (const request of requestsFor(served, real)) {
    try {
      await withDeadline(signal, ATTEMPT_MS, late, (inTime) => served.infer(request, rehearsal(inTime)));
      return verdictOnAnswers(served);
    } catch (error) {
      signal.throwIfAborted();
      first ??= error;
      if (isLate) break;
    }
  }
  if (first === undefined) return { ...verdictOnAnswers(served), isUntried: true };
  const fix = 'If it needs real values, give it a model_warmup with an input_data_file.';
  return {
    grade: GRADE.failed,
    reason: `It cannot answer a request shaped as its config says. ${messageOf(first)} ${fix}`,
  };
}

function* requestsFor({ source: { config } }: ServedVersion, real: InferRequest | undefined): Generator<InferRequest> {
  // A config that lists no inputs makes no claim.
  if (config.input.length === 0) return;
  for (const inputs of madeUpRequests(configuredTensors(config, 'input'), config.max_batch_size > 0))
    yield requestOf(inputs);
  if (real) yield requestOf(real.inputs, [], real);
}
