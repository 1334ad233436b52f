import { TorchError, type TorchErrorCode } from '../../support/errors.js';
import type { Value } from '../../values/tree/value.js';
import { inferSplit } from '../merge/infer-split.js';
import { sumOf } from '../merge/layout.js';
import { Difference } from '../merge/plan-fault.js';
import { applySplit } from '../merge/split.js';
import {
  chooseSamples,
  isDoubtful,
  newProof,
  type Proof,
  REORDERED,
  situationsOf,
  vouchesFor,
} from '../plans/evidence.js';
import { suggestRules } from '../plans/explain.js';
import type { Plan } from '../plans/plan.js';
import type { Planner } from '../plans/plan-cache.js';
import { mergeOrDiffer, type Outcome, threwMerged, Verifier } from '../plans/verifier.js';
import type { Counters } from '../settings/stats.js';
import type { Run } from '../settings/target.js';
import { type Entry, fail, type Job } from './job.js';
import type { Batch } from './queue.js';

export function hasCode(error: unknown, code: TorchErrorCode): boolean {
  return error instanceof TorchError && error.code === code;
}

/** Thrown out of a check when the method turns out to write state, or the state that it reads changes. */
const HAS_STATE = Symbol('has state');

/** A batch this much larger than any that was compared gets one of its answers compared. */
const GROWTH = 1.25;

const rowsOf = (entries: readonly Entry[]) => sumOf(entries, ({ rows }) => rows);
const isLive = ({ job }: Entry) => !job.settled;

/** Forms new batches from these jobs and any that wait, all of which the caller must then settle. */
export type Requeue = (jobs: readonly Job[]) => Batch[];

/** Sees one batch through to its answers: checks its plan if need be, merges, splits, and falls back. */
export class Execution {
  readonly #planner: Planner;
  readonly #counters: Counters;
  readonly #requeue: Requeue;
  readonly #stateVersion: number | undefined;
  #failures = 0;
  #mergedAny = false;
  #fault: Difference | undefined;
  #checkCalls = 0;
  #checkMs = 0;

  constructor(planner: Planner, counters: Counters, requeue: Requeue) {
    this.#requeue = requeue;
    this.#planner = planner;
    this.#counters = counters;
    this.#stateVersion = planner.target.stateVersion;
  }

  /** Settles every job, unless it throws ERR_TORCH_DEVICE_LOST. */
  async run(batch: Batch): Promise<void> {
    await this.#start(batch);
    if (this.#fault && !this.#mergedAny) this.#planner.warn(this.#fault);
  }

  #start({ jobs, entries }: Batch): Promise<void> {
    return entries.length > 1 ? this.#together(entries, false) : this.#oneByOne(jobs);
  }

  async #call(args: readonly Value[], widened?: Run): Promise<{ outcome: Outcome; ms: number }> {
    const start = performance.now();
    let outcome: Outcome;
    try {
      outcome = { failed: false, result: await (widened ? widened(args) : this.#planner.target.run(args)) };
    } catch (error) {
      if (hasCode(error, 'ERR_TORCH_DEVICE_LOST')) throw error;
      outcome = { failed: true, error };
    }
    return { outcome, ms: performance.now() - start };
  }

  #served(requests: number, ms: number): void {
    this.#counters.modelCall(requests, ms);
    this.#planner.budget.ran(requests, ms);
  }

  #settle(job: Job, outcome: Outcome): void {
    if (outcome.failed) this.#failures++;
    if (job.alone) this.#counters.checkCall(job.alone.ms);
    job.alone = undefined;
    if (job.settled) return;
    try {
      if (outcome.failed) throw outcome.error;
      job.resolve(this.#planner.intake.answer(outcome.result));
      job.settled = true;
    } catch (error) {
      fail(job, error);
    }
  }

  async #oneByOne(jobs: readonly Job[]): Promise<void> {
    for (const job of jobs) {
      if (job.settled) continue;
      const { outcome, ms } = job.alone ?? (await this.#call(job.root.items));
      job.alone = undefined;
      this.#served(1, ms);
      this.#settle(job, outcome);
    }
  }

  #unmerged(entries: readonly Entry[]): Promise<void> {
    return this.#oneByOne(entries.map(({ job }) => job));
  }

  /** `checked` keeps a check that showed nothing from being made again for the same batch. */
  async #together(batch: readonly Entry[], checked: boolean): Promise<void> {
    const entries = batch.every(isLive) ? batch : batch.filter(isLive);
    const first = entries[0];
    const { target, verify, budget } = this.#planner;
    if (!first || entries.length < 2 || target.stateful) return this.#unmerged(entries);
    const plan = this.#planner.planFor(first);
    if (!plan.usable || (plan.ordered && situationsOf(entries) & REORDERED)) return this.#regroup(entries);
    try {
      const proof = plan.proofFor(first);
      if (!verify) return await this.#merged(plan, proof?.ambiguous.length ? undefined : proof, entries);
      const vouched = vouchesFor(proof, entries);
      if (vouched && (checked || plan.checking || !plan.dueForCheck)) return await this.#merged(plan, proof, entries);
      if (plan.checking) await plan.checking;
      else if (checked || !(vouched || budget.affordsNewCheck)) return await this.#unmerged(entries);
      else if (await this.#check(plan, entries, vouched)) return await this.#together(entries, true);
    } catch (thrown) {
      if (hasCode(thrown, 'ERR_TORCH_DEVICE_LOST')) throw thrown;
      if (hasCode(thrown, 'ERR_TORCH_OUT_OF_MEMORY')) return this.#halve(plan, entries);
      if (!(thrown instanceof Difference)) return this.#unmerged(entries);
      await this.#judge(plan, thrown, entries);
    }
    return this.#together(entries, false);
  }

  /** These requests may merge in another way, or in smaller groups. */
  async #regroup(entries: readonly Entry[]): Promise<void> {
    for (const batch of this.#requeue(entries.filter(isLive).map(({ job }) => job))) await this.#start(batch);
  }

  async #halve(plan: Plan, entries: readonly Entry[]): Promise<void> {
    const middle = Math.ceil(entries.length / 2);
    const halves = [entries.slice(0, middle), entries.slice(middle)];
    const failures = this.#failures;
    for (const half of halves) await this.#together(half, false);
    // With no request at fault, the batch was too large.
    if (this.#failures === failures) plan.limitRows(Math.max(...halves.map(rowsOf)));
  }

  async #judge(plan: Plan, difference: Difference, entries: readonly Entry[]): Promise<void> {
    if (!plan.ordered && situationsOf(entries) & REORDERED) {
      plan.ordered = true;
      return;
    }
    difference.hint ??= suggestRules(entries);
    plan.drop(difference, difference.near && !difference.mixes);
    if (!plan.usable) this.#fault ??= difference;
    // The next chance must come with other requests.
    else await this.#unmerged(entries.filter(({ job }) => job.alone));
  }

  async #checkCall(args: readonly Value[], widened?: Run): Promise<{ outcome: Outcome; ms: number }> {
    const { target } = this.#planner;
    if (target.stateful || target.stateVersion !== this.#stateVersion) throw HAS_STATE;
    const call = await this.#call(args, widened);
    this.#checkCalls++;
    this.#checkMs += call.ms;
    if (!call.outcome.failed || !hasCode(call.outcome.error, 'ERR_TORCH_OUT_OF_MEMORY')) return call;
    this.#counters.checkCall(call.ms);
    throw call.outcome.error;
  }

  async #runAlone({ job }: Entry): Promise<Outcome> {
    job.alone ??= await this.#checkCall(job.root.items);
    return job.alone.outcome;
  }

  #verifier(entry: Entry): Verifier {
    const { target, rules } = this.#planner;
    return new Verifier({
      signature: target.signature,
      rules: rules.matcher,
      tolerance: this.#planner.toleranceFor(entry),
      call: async (args, widened) => {
        const { outcome, ms } = await this.#checkCall(args, widened);
        this.#counters.checkCall(ms);
        return outcome;
      },
    });
  }

  #payForChecks(isRecheck: boolean): void {
    this.#planner.budget.checked(this.#checkCalls, this.#checkMs, isRecheck);
    this.#checkCalls = this.#checkMs = 0;
  }

  /** False where a sample failed alone, so that the check must be made with others. */
  async #check(plan: Plan, entries: readonly Entry[], isRecheck: boolean): Promise<boolean> {
    let finish = () => {};
    plan.checking = new Promise<void>((resolve) => {
      finish = resolve;
    });
    try {
      const first = entries[0] as Entry;
      const known = plan.proofFor(first);
      const samples = chooseSamples(entries, known);
      const verifier = this.#verifier(first);
      const singles: unknown[] = [];
      const refused: Entry[] = [];
      for (const sample of samples) {
        const outcome = await this.#runAlone(sample);
        if (outcome.failed) refused.push(sample);
        else singles.push(outcome.result);
      }
      if (refused[0]) {
        await this.#unmerged(refused);
        const accepted = samples.find((sample) => !refused.includes(sample));
        if (accepted) await verifier.confirmRefusal(refused[0], accepted);
        return false;
      }
      const proof = await verifier.prove(samples, singles, known);
      if (proof && plan.usable) plan.accept(proof, first);
      else plan.postponeCheck();
      return true;
    } finally {
      this.#payForChecks(isRecheck);
      plan.checking = undefined;
      finish();
    }
  }

  /** Without verification, the first batch has no proof. */
  async #merged(plan: Plan, known: Proof | undefined, entries: readonly Entry[]): Promise<void> {
    const { target, rules, verify } = this.#planner;
    const first = entries[0] as Entry;
    const rows = rowsOf(entries);
    const comparable = verify && entries.every(({ itemSizes }) => itemSizes === first.itemSizes);
    if (known && comparable && rows > known.rows * GROWTH && !entries.some(({ job }) => job.alone)) {
      const last = entries.at(-1) as Entry;
      const { failed } = await this.#runAlone(last);
      this.#payForChecks(false);
      if (failed) return this.#unmerged([last]).then(() => this.#together(entries, true));
    }

    const merged = mergeOrDiffer(entries);
    const { outcome, ms } = await this.#call(merged.args, merged.layout.widened);
    let answers: unknown[] | undefined;
    try {
      if (!outcome.failed) {
        const proof =
          known ?? newProof(inferSplit(target.signature, rules.matcher, merged, outcome.result, undefined), first);
        if (!known) plan.trust(proof);
        answers = this.#split(plan, proof, entries, () => applySplit(proof.split, outcome.result, merged));
        if (answers && comparable && entries.some(({ job }) => job.alone)) await this.#confirm(proof, entries, answers);
      }
    } finally {
      this.#served(entries.length, ms);
    }
    if (outcome.failed) return this.#recover(plan, outcome.error, entries);
    // Another batch may have shown the plan to be wrong while this one ran.
    if (!answers || !plan.proof) return this.#unmerged(entries);

    plan.ranBatch();
    this.#mergedAny = true;
    for (let index = 0; index < entries.length; index++) {
      this.#settle((entries[index] as Entry).job, { failed: false, result: answers[index] });
    }
  }

  #split(plan: Plan, proof: Proof, entries: readonly Entry[], split: () => unknown[]): unknown[] | undefined {
    try {
      // Only a guess can leave a member's share in doubt.
      return proof.ambiguous.length > 0 && entries.some((entry) => isDoubtful(proof, entry)) ? undefined : split();
    } catch (thrown) {
      if (!(thrown instanceof Difference)) throw thrown;
      // A guess that was made from one batch's sizes may be made again from the next.
      if (!this.#planner.verify && thrown.kind === 'size') plan.proof = undefined;
      else plan.surprise(thrown, proof, entries[0] as Entry);
      if (!plan.usable) this.#fault ??= thrown;
      return undefined;
    }
  }

  /** Answers that are known alone cost nothing to compare with those from the whole batch. */
  async #confirm(proof: Proof, entries: readonly Entry[], answers: readonly unknown[]): Promise<void> {
    const verifier = this.#verifier(entries[0] as Entry);
    for (const [index, { job }] of entries.entries()) {
      const outcome = job.alone?.outcome;
      if (outcome?.failed === false)
        await verifier.confirm(proof.split, entries, index, answers[index], outcome.result);
    }
    proof.rows = Math.max(proof.rows, rowsOf(entries));
  }

  /** A merged call threw. Halving finds the request at fault, or a size that fits. */
  async #recover(plan: Plan, error: unknown, entries: readonly Entry[]): Promise<void> {
    const failures = this.#failures;
    await this.#halve(plan, entries);
    if (plan.proof || !plan.usable || this.#failures > failures || hasCode(error, 'ERR_TORCH_OUT_OF_MEMORY')) return;
    await this.#judge(plan, threwMerged(error), entries);
  }
}
