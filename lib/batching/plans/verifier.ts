import { sameItems } from '../../support/objects.js';
import { Mismatch } from '../../values/input/mismatch.js';
import type { Signature } from '../../values/schema/signature.js';
import { Tensor } from '../../values/tensor/tensor.js';
import type { Value } from '../../values/tree/value.js';
import { places, resultChildren } from '../../values/tree/walk.js';
import { compare } from '../merge/compare.js';
import { inferSplit } from '../merge/infer-split.js';
import { lengthIn, type Member, sumOf } from '../merge/layout.js';
import { type Merged, merge } from '../merge/merge.js';
import { Difference } from '../merge/plan-fault.js';
import { applySplit, type Split } from '../merge/split.js';
import type { RuleMatcher } from '../settings/rules.js';
import type { Run } from '../settings/target.js';
import { isDoubtful, newProof, PADDED, type Proof, REORDERED, situationsOf, sizesOf } from './evidence.js';
import * as made from './probes.js';

export type Outcome =
  { readonly failed: false; readonly result: unknown } | { readonly failed: true; readonly error: unknown };

/** What verification needs of a method. */
export interface Bench {
  readonly signature: Signature;
  readonly rules: RuleMatcher;
  readonly tolerance: number;
  /** Makes a check call. It throws only what says nothing about the arguments, such as a lack of memory. */
  call(args: readonly Value[], widened?: Run): Promise<Outcome>;
}

/** Like `merge`, but a pad value that does not fit its tensor is the plan's fault. */
export function mergeOrDiffer(members: readonly Member[]): Merged {
  try {
    return merge(members);
  } catch (thrown) {
    throw thrown instanceof Mismatch ? new Difference('error', ['pad'], `does not fit: ${thrown.problem}`) : thrown;
  }
}

export function threwMerged(error: unknown): Difference {
  const reason = error instanceof Error ? error.message.split('\n')[0] : String(error);
  return new Difference('error', ['the model'], `throws on a merged call (${reason}) but not on its requests alone`);
}

/** Tests a plan against the model. Its methods throw a Difference where the plan does not hold. */
export class Verifier {
  constructor(readonly bench: Bench) {}

  /** `singles` are the samples' results alone. Undefined where they are too alike to show anything. */
  async prove(samples: readonly Member[], singles: readonly unknown[], known: Proof | undefined) {
    const { bench } = this;
    const first = samples[0] as Member;
    const merged = mergeOrDiffer(samples);
    const outcome = await bench.call(merged.args, merged.layout.widened);
    if (outcome.failed) throw threwMerged(outcome.error);

    const situations = situationsOf(samples);
    const proof =
      known && stillServes(known, merged, outcome.result, singles)
        ? known
        : newProof(inferSplit(bench.signature, bench.rules, merged, outcome.result, singles), first);
    const answers = applySplit(proof.split, outcome.result, merged);
    for (const [index, single] of singles.entries())
      await this.confirm(proof.split, samples, index, answers[index], single);

    if (situations & REORDERED) await this.#tryKeyOrders(first, singles[0]);
    if (situations >= PADDED) await this.#tryPaddedNegatives(proof.split, samples);
    const probed = await this.#tryNeighbours(proof.split, samples, singles);
    if (!probed && singles.every((single) => !compare(single, singles[0], 0))) return undefined;
    proof.situations |= situations;
    proof.rows = Math.max(
      proof.rows,
      sumOf(samples, ({ rows }) => rows),
    );
    return proof;
  }

  /** Compares one member's answer from a batch with its answer alone. */
  async confirm(split: Split, members: readonly Member[], index: number, answer: unknown, single: unknown) {
    const difference = compare(answer, single, this.bench.tolerance);
    if (!difference) return;
    // Rounding depends on a batch's shape and not on the neighbours' values. Among copies of itself, in a batch of
    // the same shape, a request that was only rounded is rounded the same way.
    const member = members[index] as Member;
    const situations = situationsOf(members);
    if (situations >= PADDED) {
      difference.setting = ', once padded';
    } else if (members.every(({ counts }) => sameItems(counts, member.counts))) {
      const amongCopies = await this.#answers(
        split,
        members.map(() => member),
      );
      difference.mixes = amongCopies !== undefined && !compare(amongCopies[index], single, this.bench.tolerance);
      difference.near ||= !difference.mixes && hasRanking(single);
    }
    throw difference;
  }

  /** A request that the model refuses alone must not get an answer in company. */
  async confirmRefusal(refused: Member, accepted: Member): Promise<void> {
    const merged = mergeOrDiffer([accepted, refused]);
    if ((await this.bench.call(merged.args, merged.layout.widened)).failed) return;
    throw new Difference('error', ['the model'], 'accepts a request in a batch that it refuses alone');
  }

  async #answers(split: Split, members: readonly Member[]): Promise<unknown[] | undefined> {
    const merged = merge(members);
    const outcome = await this.bench.call(merged.args, merged.layout.widened);
    return outcome.failed ? undefined : applySplit(split, outcome.result, merged);
  }

  async #tryKeyOrders(member: Member, single: unknown): Promise<void> {
    for (const reordering of made.REORDERINGS) {
      const outcome = await this.bench.call(made.reorder(member, reordering).items);
      if (outcome.failed || compare(outcome.result, single, this.bench.tolerance)) {
        throw new Difference('value', ['result'], 'depends on the order of dict keys');
      }
    }
  }

  /** Padding with 0 leaves a maximum alone until the values are negative. */
  async #tryPaddedNegatives(split: Split, samples: readonly Member[]): Promise<void> {
    const length = (member: Member) => sumOf(member.layout.padded, (slot) => lengthIn(member, slot));
    const byLength = samples.toSorted((a, b) => length(a) - length(b));
    const negated = made.neighbourOf(await made.bringToHost(byLength[0] as Member), made.negate);
    const alone = negated && (await this.bench.call(negated.root.items));
    if (!negated || !alone || alone.failed) return;
    const pair = [negated, await made.bringToHost(byLength.at(-1) as Member)];
    const answers = await this.#answers(split, pair);
    if (answers) await this.confirm(split, pair, 0, answers[0], alone.result);
  }

  /** Whether the model took any made-up neighbour. */
  async #tryNeighbours(split: Split, samples: readonly Member[], singles: readonly unknown[]): Promise<boolean> {
    // The one with the fewest empty slots and, so that a pair is no larger than the batch, the fewest rows.
    const fullness = samples.map(({ counts, rows }) => counts.filter(Boolean).length + 1 / (1 + rows));
    const chosen = fullness.indexOf(Math.max(...fullness));
    const real = await made.bringToHost(samples[chosen] as Member);
    const beside = async (change: made.Change, place: 0 | 1, what: string): Promise<boolean> => {
      const neighbour = made.neighbourOf(real, change);
      try {
        return neighbour !== undefined && (await this.#tryPair(split, real, singles[chosen], neighbour, place));
      } catch (thrown) {
        if (thrown instanceof Difference) thrown.setting = `, beside a made-up request with ${what}`;
        throw thrown;
      }
    };
    const larger = 'larger values';
    const up = (await beside(made.scaleUp(1024), 1, larger)) || (await beside(made.scaleUp(8), 1, larger));
    const down = await beside(made.scaleDown, 0, 'smaller values');
    // Where counts differ with no offsets to say why, integers may be lengths that must add up.
    const { measurable, valuesOf } = real.layout;
    if (measurable.length > 1 + valuesOf.size) return up || down;
    const other = made.neighbourOf(real, made.halve) ? made.halve : made.zero;
    if (other === made.zero && (up || down)) return true;
    return (await beside(other, 0, 'other integers or text')) || up || down;
  }

  /** `place` is the real request's. The neighbour's answer is held against the one it gets beside its own copy. */
  async #tryPair(split: Split, real: Member, single: unknown, neighbour: Member, place: 0 | 1): Promise<boolean> {
    const twins = await this.#answers(split, [neighbour, neighbour]);
    if (!twins) {
      await this.confirmRefusal(neighbour, real);
      return false;
    }
    const pair = place === 0 ? [real, neighbour] : [neighbour, real];
    const answers = await this.#answers(split, pair);
    if (!answers) return false;
    await this.confirm(split, pair, place, answers[place], single);
    const difference = compare(answers[1 - place], twins[1 - place], this.bench.tolerance);
    if (difference) throw Object.assign(difference, { mixes: true });
    return true;
  }
}

/** Whether a result holds ids, whose order a near tie can change along with everything gathered by them. */
function hasRanking(result: unknown): boolean {
  return [...places(result, resultChildren)].some(([, value]) => Tensor.isTensor(value) && value.dtype === 'int64');
}

/** False where the split must be worked out again, since these samples show something that the earlier ones did not. */
function stillServes(known: Proof, merged: Merged, result: unknown, singles: readonly unknown[]): boolean {
  const { members } = merged;
  if (members.some((member) => isDoubtful(known, member))) return false;
  const isNew = (situationsOf(members) & ~known.situations) !== 0;
  try {
    const answers = applySplit(known.split, result, merged);
    return !isNew || answers.every((answer, index) => compare(answer, singles[index], Infinity)?.kind !== 'size');
  } catch (thrown) {
    const excused = sizesOf(members[0] as Member) !== known.sizes || (isNew && (thrown as Difference).kind === 'size');
    if (thrown instanceof Difference && excused) return false;
    throw thrown;
  }
}
