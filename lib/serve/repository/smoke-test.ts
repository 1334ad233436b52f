// The smoke test of a version: whether it gives the answers that its file stores, and answers requests that are shaped as
// its config says.
import type { Finding } from '../../examples/differences.js';
import { firstFailure } from '../../examples/replay.js';
import { untilAborted } from '../../support/abort.js';
import { messageOf } from '../../support/text.js';
import { configuredTensors } from '../config/config.js';
import { syntheticRequests } from '../config/samples.js';
import { invalid } from '../protocol/errors.js';
import { type InferRequest, requestOf } from '../protocol/messages.js';
import { withDeadline } from '../protocol/waiting.js';
import { warmupScope } from './open-version.js';
import type { ServedVersion } from './served-version.js';

/** Higher is worse. `wrongShape` means that the version answered, but an output did not fit the config's `dims`. */
export const GRADE = { passed: 0, wrongShape: 1, failed: 2 } as const;

export interface TestResult {
  readonly grade: (typeof GRADE)[keyof typeof GRADE];
  readonly reason?: string;
  /** No request could be built from the config. */
  readonly wasSkipped?: true;
  /** The file stores examples, and Python's answers to them came out. */
  readonly matchesPython?: true;
}

/** Synthetic values may send a model into an endless loop. */
const ATTEMPT_MS = 30_000;

/** Grades a version that has already answered a request, by the shapes of its outputs. */
export function gradeAnswers({ parts }: ServedVersion): TestResult {
  const [wrongShape] = parts.outputRules.shapeMismatches.values();
  return wrongShape === undefined ? { grade: GRADE.passed } : { grade: GRADE.wrongShape, reason: wrongShape };
}

/** `real` is a request that the version in service answered. */
export async function smokeTest(served: ServedVersion, signal: AbortSignal, real?: InferRequest): Promise<TestResult> {
  let findings: Finding[] | undefined;
  try {
    findings = await untilAborted(Promise.resolve(served.parts.backend.compareWithPython?.()), signal);
  } catch (error) {
    signal.throwIfAborted();
    return { grade: GRADE.failed, reason: `Its stored examples cannot be run. ${messageOf(error)}` };
  }
  const difference = findings && firstFailure(findings);
  if (difference) return { grade: GRADE.failed, reason: `It differs from Python's stored answers in ${difference}.` };
  return { ...(await tryRequests(served, signal, real)), ...(findings?.length && { matchesPython: true }) };
}

/** Passes on the first answer. `real` is tried last. */
async function tryRequests(served: ServedVersion, signal: AbortSignal, real?: InferRequest): Promise<TestResult> {
  // The config's warm-up has already run requests through the version.
  if (served.source.config.model_warmup.length > 0) return gradeAnswers(served);
  let first: unknown;
  let isLate = false;
  const late = () => {
    isLate = true;
    return invalid(`It gave no answer in ${ATTEMPT_MS / 1000} s.`);
  };
  for (const request of requestsFor(served, real)) {
    try {
      await withDeadline(signal, ATTEMPT_MS, late, (inTime) => served.infer(request, warmupScope(inTime)));
      return gradeAnswers(served);
    } catch (error) {
      signal.throwIfAborted();
      first ??= error;
      if (isLate) break;
    }
  }
  if (first === undefined) return { ...gradeAnswers(served), wasSkipped: true };
  const fix = 'If it needs real values, give it a model_warmup with an input_data_file.';
  return {
    grade: GRADE.failed,
    reason: `It cannot answer a request shaped as its config says. ${messageOf(first)} ${fix}`,
  };
}

function* requestsFor({ source: { config } }: ServedVersion, real: InferRequest | undefined): Generator<InferRequest> {
  // A config that lists no inputs gives nothing to test.
  if (config.input.length === 0) return;
  for (const inputs of syntheticRequests(configuredTensors(config, 'input'), config.max_batch_size > 0))
    yield requestOf(inputs);
  if (real) yield requestOf(real.inputs, [], real);
}
