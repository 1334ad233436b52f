// Chooses the versions of one model that are served next. A version that is worse than the one in service is refused.
import { TorchError } from '../../support/errors.js';
import { messageOf } from '../../support/text.js';
import type { Peers } from '../backends/backend.js';
import { configError, kindOf } from '../config/config.js';
import { fileError } from '../config/sources.js';
import { isBlank, type VersionSource, type Versions } from '../config/versions.js';
import { raise } from '../protocol/limits.js';
import { endsWithin, withDeadline } from '../protocol/waiting.js';
import type { Settings } from '../settings/options.js';
import { openVersion } from './open-version.js';
import type { ServedVersion } from './served-version.js';
import { GRADE, tryVersion, type Verdict, verdictOnAnswers } from './trial.js';

export interface Refusal {
  /** Undefined where it concerns the whole model, as a broken config does. */
  readonly version: string | undefined;
  readonly error: TorchError;
  /** What was on disk. Until that changes, the version is not tried again. */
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

  /** Gives the versions in ascending order. `known` are refusals that still hold while their files are unchanged. */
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
          // An ensemble's fault may lie in another model's files.
          refusals.push(refusalOf(error, version, kindOf(config) === 'ensemble' ? undefined : fingerprint));
        }
      }
      if (served) this.#chosen.push(served);
    }
    // A version whose files are gone still serves, until another can.
    return { versions: this.#chosen.length > 0 ? this.#chosen.toReversed() : this.serving, refusals };
  }

  #inTime<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const { loadTimeoutMs } = this.settings;
    const late = () => fileError(`It was not ready after ${loadTimeoutMs} ms. ${raise('loadTimeoutMs')}`);
    return withDeadline(this.signal, loadTimeoutMs, late, work);
  }

  async #admit(
    candidate: VersionSource,
    same: ServedVersion | undefined,
    older: VersionSource | undefined,
    signal: AbortSignal,
  ) {
    const rival = same ?? this.serving.at(-1) ?? this.#chosen[0];
    if (rival && isEmptied(candidate, rival.source)) {
      throw configError(
        'it is empty or gone, or has lost its inputs and outputs. If that is meant, unload the model or restart.',
      );
    }
    const served = await openVersion(candidate, this.peers, this.settings, signal);
    // A step may do anything, so it gets made-up requests only where they decide something.
    if (!rival && !older && kindOf(candidate.config) !== 'torch') return served;
    try {
      const { grade, reason = '' } = await tryVersion(served, signal, rival?.lastAnswered);
      if (grade === GRADE.sound) return served;
      const standard = rival ? await this.#judge(rival, signal) : older && (await this.#judgeOnDisk(older, signal));
      if (standard && standard.grade < grade) throw fileError(reason);
      if (grade === GRADE.failed) served.parts.note(`${reason} It is served, since no version does better.`);
      return served;
    } catch (error) {
      await endsWithin(served.close(), FREEING_MS);
      throw error;
    }
  }

  async #judge(rival: ServedVersion, signal: AbortSignal): Promise<Verdict> {
    return rival.lastAnswered ? verdictOnAnswers(rival) : tryVersion(rival, signal);
  }

  /** So that a restart does not put into service what a reload refused. */
  async #judgeOnDisk(older: VersionSource, signal: AbortSignal): Promise<Verdict | undefined> {
    const rival = await openVersion(older, this.peers, { ...this.settings, log() {} }, signal).catch(() => undefined);
    try {
      return rival && (await tryVersion(rival, signal));
    } finally {
      if (rival) await endsWithin(rival.close(), FREEING_MS);
    }
  }
}

/** A file that is being written looks so, and would change every name that clients use. */
function isEmptied(next: VersionSource, now: VersionSource): boolean {
  const says = ({ configText }: VersionSource) => configText !== undefined && !isBlank(configText);
  const lacks = (side: 'input' | 'output') => now.config[side].length > 0 && next.config[side].length === 0;
  const isNewlyBlank = isBlank(next.configText) && !isBlank(now.configText);
  return isNewlyBlank || (says(now) && !says(next)) || lacks('input') || lacks('output');
}
