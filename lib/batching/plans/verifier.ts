import type { WatchOptions } from '../../bridge/addon.js';
import { sameItems } from '../../support/objects.js';
import { Mismatch } from '../../values/input/mismatch.js';
import { Tensor } from '../../values/tensor/tensor.js';
import type { Value } from '../../values/tree/value.js';
import { places, resultChildren } from '../../values/tree/walk.js';
import { compare, compareInFull } from '../merge/compare.js';
import { inferSplit, type SplitContext } from '../merge/infer-split.js';
import type { DissectedRequest } from '../merge/layout.js';
import { type Merged, merge } from '../merge/merge.js';
import { PlanFault } from '../merge/plan-fault.js';
import { applySplit, type Split } from '../merge/split.js';
import type { Run } from '../settings/target.js';
import {
  type Evidence,
  hasSeen,
  isDoubtful,
  newEvidence,
  PADDED,
  REORDERED,
  situationsOf,
  sizesOf,
  sortByLength,
} from './evidence.js';
import * as made from './probes.js';

export type CallOutcome =
  { readonly failed: false; readonly result: unknown } | { readonly failed: true; readonly error: unknown };

/** What verification needs of a method. */
export interface VerifierContext extends SplitContext {
  readonly device: string;
  readonly tolerance: number;
  /** Makes a check call. It throws only what says nothing about the arguments, such as a lack of memory. */
  call(args: readonly Value[], widened?: Run, watch?: WatchOptions): Promise<CallOutcome>;
}

/** Like `merge`, but a pad value that does not fit its tensor is the plan's fault. */
export function mergeOrFault(requests: readonly DissectedRequest[]): Merged {
  try {
    return merge(requests);
  } catch (thrown) {
    throw thrown instanceof Mismatch ? new PlanFault('error', ['pad'], `does not fit: ${thrown.problem}`) : thrown;
  }
}

export function firstLineOf(error: unknown): string {
  return error instanceof Error ? (error.message.split('\n')[0] as string) : String(error);
}

export function threwMerged(error: unknown): PlanFault {
  const reason = firstLineOf(error);
  return new PlanFault('error', ['the model'], `throws on a merged call (${reason}) but not on its requests alone`);
}

/** Tests a plan against the model. Its methods throw a PlanFault where the plan does not hold. */
export class Verifier {
  constructor(readonly context: VerifierContext) {}

  /** `singles` are the samples' results alone. Undefined where they are too alike to show anything. */
  async gatherEvidence(samples: readonly DissectedRequest[], singles: readonly unknown[], known: Evidence | undefined) {
    const { context } = this;
    const first = samples[0] as DissectedRequest;
    const merged = mergeOrFault(samples);
    const outcome = await context.call(merged.args, merged.layout.widened);
    if (outcome.failed) throw threwMerged(outcome.error);

    const situations = situationsOf(samples);
    const evidence =
      known && stillServes(known, merged, outcome.result, singles)
        ? known
        : newEvidence(inferSplit(context, merged, outcome.result, singles), first);
    const answers = applySplit(evidence.split, outcome.result, merged);
    for (const [index, single] of singles.entries())
      await this.confirm(evidence.split, samples, index, answers[index], single);

    if (situations & REORDERED) await this.#tryKeyOrders(first, singles[0]);
    if (situations >= PADDED) await this.#tryPaddedNegatives(evidence.split, samples);
    const probed = await this.#tryNeighbours(evidence.split, samples, singles);
    if (!probed && singles.every((single) => !compare(single, singles[0], 0))) return undefined;
    return evidence;
  }

  /** Compares one request's answer from a batch with its answer alone. */
  async confirm(split: Split, requests: readonly DissectedRequest[], index: number, answer: unknown, single: unknown) {
    const difference = await this.#compare(answer, single);
    if (!difference) return;
    // Rounding depends on a batch's shape and not on the neighbours' values. Among copies of itself, in a batch of
    // the same shape, a request that was only rounded is rounded the same way.
    const request = requests[index] as DissectedRequest;
    const situations = situationsOf(requests);
    if (situations >= PADDED) {
      difference.setting = ', once padded';
    } else if (requests.every(({ counts }) => sameItems(counts, request.counts))) {
      const amongCopies = await this.#answers(
        split,
        requests.map(() => request),
      );
      difference.mixes = amongCopies !== undefined && !(await this.#compare(amongCopies[index], single));
      difference.near ||= !difference.mixes && hasRanking(single);
    }
    throw difference;
  }

  /** If the model throws for a request alone, it must also throw for a batch that holds that request. */
  async confirmRefusal(refused: DissectedRequest, accepted: DissectedRequest): Promise<void> {
    const merged = mergeOrFault([accepted, refused]);
    if ((await this.context.call(merged.args, merged.layout.widened)).failed) return;
    throw new PlanFault('error', ['the model'], 'accepts a request in a batch that it refuses alone');
  }

  #compare(actual: unknown, expected: unknown): Promise<PlanFault | undefined> {
    const { tolerance, rules, device } = this.context;
    return compareInFull(actual, expected, tolerance, rules.resultSteps, device);
  }

  async #answers(split: Split, requests: readonly DissectedRequest[]): Promise<unknown[] | undefined> {
    const merged = merge(requests);
    const outcome = await this.context.call(merged.args, merged.layout.widened);
    return outcome.failed ? undefined : applySplit(split, outcome.result, merged);
  }

  async #tryKeyOrders(request: DissectedRequest, single: unknown): Promise<void> {
    for (const reordering of made.REORDERINGS) {
      const outcome = await this.context.call(made.reorder(request, reordering).items);
      if (outcome.failed || (await this.#compare(outcome.result, single))) {
        throw new PlanFault('value', ['result'], 'depends on the order of dict keys');
      }
    }
  }

  /** A maximum over padding of 0 goes wrong only when the real values are all negative, so this tries such values. */
  async #tryPaddedNegatives(split: Split, samples: readonly DissectedRequest[]): Promise<void> {
    const byLength = sortByLength(samples);
    const negated = made.neighbourOf(await made.bringToHost(byLength[0] as DissectedRequest), made.negate);
    const alone = negated && (await this.context.call(negated.root.items));
    if (!negated || !alone || alone.failed) return;
    const pair = [negated, await made.bringToHost(byLength.at(-1) as DissectedRequest)];
    const answers = await this.#answers(split, pair);
    if (answers) await this.confirm(split, pair, 0, answers[0], alone.result);
  }

  /** Whether the model took any made-up neighbour. */
  async #tryNeighbours(
    split: Split,
    samples: readonly DissectedRequest[],
    singles: readonly unknown[],
  ): Promise<boolean> {
    // Probes are made from the sample with the fewest empty slots. Among those, few rows keep a pair no larger than the
    // batch.
    const fullness = samples.map(({ counts, rows }) => counts.filter(Boolean).length + 1 / (1 + rows));
    const chosen = fullness.indexOf(Math.max(...fullness));
    const real = await made.bringToHost(samples[chosen] as DissectedRequest);
    const beside = async (change: made.Change, place: 0 | 1, what: string): Promise<boolean> => {
      const neighbour = made.neighbourOf(real, change);
      try {
        return neighbour !== undefined && (await this.#tryPair(split, real, singles[chosen], neighbour, place));
      } catch (thrown) {
        if (thrown instanceof PlanFault) thrown.setting = `, beside a made-up request with ${what}`;
        throw thrown;
      }
    };
    const larger = 'larger values';
    const up = (await beside(made.scaleUp(1024), 1, larger)) || (await beside(made.scaleUp(8), 1, larger));
    const down = await beside(made.scaleDown, 0, 'smaller values');
    if (made.mayHoldLengths(real)) return up || down;
    const other = made.neighbourOf(real, made.halve) ? made.halve : made.zero;
    if (other === made.zero && (up || down)) return true;
    return (await beside(other, 0, 'other integers or text')) || up || down;
  }

  /**
   * Runs the real request, at position `place`, beside a probe. The probe must answer as it does beside a copy of
   * itself.
   */
  async #tryPair(
    split: Split,
    real: DissectedRequest,
    single: unknown,
    neighbour: DissectedRequest,
    place: 0 | 1,
  ): Promise<boolean> {
    const twins = await this.#answers(split, [neighbour, neighbour]);
    if (!twins) {
      await this.confirmRefusal(neighbour, real);
      return false;
    }
    const pair = place === 0 ? [real, neighbour] : [neighbour, real];
    const answers = await this.#answers(split, pair);
    if (!answers) return false;
    await this.confirm(split, pair, place, answers[place], single);
    const difference = await this.#compare(answers[1 - place], twins[1 - place]);
    if (difference) throw Object.assign(difference, { mixes: true });
    return true;
  }
}

/** Whether a result holds ids, whose order a near tie can change along with everything gathered by them. */
function hasRanking(result: unknown): boolean {
  return [...places(result, resultChildren)].some(([, value]) => Tensor.isTensor(value) && value.dtype === 'int64');
}

/** False where the split must be worked out again, since these samples show something that the earlier ones did not. */
function stillServes(known: Evidence, merged: Merged, result: unknown, singles: readonly unknown[]): boolean {
  const { requests } = merged;
  if (requests.some((request) => isDoubtful(known, request))) return false;
  const isNew = !hasSeen(known, situationsOf(requests));
  try {
    const answers = applySplit(known.split, result, merged);
    return !isNew || answers.every((answer, index) => compare(answer, singles[index], Infinity)?.kind !== 'size');
  } catch (thrown) {
    const excused =
      sizesOf(requests[0] as DissectedRequest) !== known.sizes || (isNew && (thrown as PlanFault).kind === 'size');
    if (thrown instanceof PlanFault && excused) return false;
    throw thrown;
  }
}
