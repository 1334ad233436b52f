// Chooses the versions of one model that are served next. A version that is worse than the one in service is refused.
import { TorchError } from '../../support/errors.js';
import { messageOf } from '../../support/text.js';
import type { Peers } from '../backends/backend.js';
import { configError, kindOf } from '../config/config.js';
import { fileError } from '../config/sources.js';
import { isBlank, type VersionSource, type Versions } from '../config/versions.js';
import { howToRaise } from '../protocol/limits.js';
import { endsWithin, withDeadline } from '../protocol/waiting.js';
import type { Settings } from '../settings/options.js';
import { openVersion } from './open-version.js';
import type { ServedVersion } from './served-version.js';
import { GRADE, gradeAnswers, smokeTest, type TestResult } from './smoke-test.js';

export interface Refusal {
  /** Undefined if the whole model is refused, as for a broken config. */
  readonly version: string | undefined;
  readonly error: TorchError;
  /** The fingerprint of the refused files. The version is not retried until it changes. */
  readonly fingerprint: string | undefined;
}

/** How long a change waits for a version to be freed. After that it is freed whenever its calls end. */
export const FREEING_MS = 1000;

export function refusalOf(cause: unknown, version?: string, fingerprint?: string): Refusal {
  const error =
    cause instanceof TorchError ? cause : new TorchError('ERR_TORCH_MODEL_FILE', messageOf(cause), { cause });
  return { version, error, fingerprint };
}

export class Rollout {
  /** Highest first. */
  readonly #chosen: ServedVersion[] = [];

  constructor(
    private readonly serving: readonly ServedVersion[],
    private readonly peers: Peers,
    private readonly settings: Settings,
    /** Aborts when the server closes. */
    private readonly signal: AbortSignal,
  ) {}

  /** Returns the versions in ascending order. `known` are earlier refusals, which stand until their files change. */
  async run({ candidates, count }: Versions, known: readonly Refusal[]) {
    const refusals: Refusal[] = [];
    for (const [index, candidate] of candidates.entries()) {
      if (this.#chosen.length >= count || this.signal.aborted) break;
      const { version, fingerprint, config } = candidate;
      let served = this.serving.find((each) => each.version === version);
      if (served?.source.fingerprint !== fingerprint) {
        const repeated = known.find((each) => each.fingerprint === fingerprint && each.version === version);
        try {
          if (repeated) refusals.push(repeated);
          else served = await this.#inTime((signal) => this.#admit(candidate, served, candidates[index + 1], signal));
        } catch (error) {
          // A refused ensemble is always retried, since the fault may be in another model's files.
          refusals.push(refusalOf(error, version, kindOf(config) === 'ensemble' ? undefined : fingerprint));
        }
      }
      if (served) this.#chosen.push(served);
    }
    // If no candidate can serve, keep the current versions, even if their files are gone.
    return { versions: this.#chosen.length > 0 ? this.#chosen.toReversed() : this.serving, refusals };
  }

  #inTime<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const { loadTimeoutMs } = this.settings;
    const late = () => fileError(`It was not ready after ${loadTimeoutMs} ms. ${howToRaise('loadTimeoutMs')}`);
    return withDeadline(this.signal, loadTimeoutMs, late, work);
  }

  async #admit(
    candidate: VersionSource,
    same: ServedVersion | undefined,
    older: VersionSource | undefined,
    signal: AbortSignal,
  ) {
    const baseline = same ?? this.serving.at(-1) ?? this.#chosen[0];
    if (baseline && isEmptied(candidate, baseline.source)) {
      throw configError(
        'it is empty or gone, or has lost its inputs and outputs. If that is meant, unload the model or restart.',
      );
    }
    const served = await openVersion(candidate, this.peers, this.settings, signal);
    // A JavaScript step may have side effects, so a pipeline is tested only if there is a version to compare it with.
    if (!baseline && !older && kindOf(candidate.config) !== 'torch') return served;
    try {
      const { grade, reason = '' } = await smokeTest(served, signal, baseline?.lastAnswered);
      if (grade === GRADE.passed) return served;
      const baselineResult = baseline
        ? await this.#grade(baseline, signal)
        : older && (await this.#gradeOnDisk(older, signal));
      if (baselineResult && baselineResult.grade < grade) throw fileError(reason);
      if (grade === GRADE.failed) served.parts.note(`${reason} It is served, since no version does better.`);
      return served;
    } catch (error) {
      await endsWithin(served.close(), FREEING_MS);
      throw error;
    }
  }

  async #grade(baseline: ServedVersion, signal: AbortSignal): Promise<TestResult> {
    return baseline.lastAnswered ? gradeAnswers(baseline) : smokeTest(baseline, signal);
  }

  /** Tests the next older version on disk as a baseline, so that a restart does not serve what a reload refused. */
  async #gradeOnDisk(older: VersionSource, signal: AbortSignal): Promise<TestResult | undefined> {
    const baseline = await openVersion(older, this.peers, { ...this.settings, log() {} }, signal).catch(
      () => undefined,
    );
    try {
      return baseline && (await smokeTest(baseline, signal));
    } finally {
      if (baseline) await endsWithin(baseline.close(), FREEING_MS);
    }
  }
}

/** Whether the config lost its contents, as a half-written file appears to. Serving it would rename every tensor. */
function isEmptied(next: VersionSource, now: VersionSource): boolean {
  const says = ({ configText }: VersionSource) => configText !== undefined && !isBlank(configText);
  const lacks = (side: 'input' | 'output') => now.config[side].length > 0 && next.config[side].length === 0;
  const isNewlyBlank = isBlank(next.configText) && !isBlank(now.configText);
  return isNewlyBlank || (says(now) && !says(next)) || lacks('input') || lacks('output');
}
