import { onAbort } from '../../support/abort.js';
import { hasCode } from '../../support/errors.js';
import { Mismatch } from '../../values/input/mismatch.js';
import type { Value } from '../../values/tree/value.js';
import { type Dispatcher, outcomeOf } from '../schedule/dispatcher.js';
import type { Job } from '../schedule/job.js';
import type { Settings } from '../settings/options.js';
import type { Rules } from '../settings/rules.js';
import { type CheckingTarget, Failed, type Run } from '../settings/target.js';
import { compare, toleranceFor } from './compare.js';
import { JoinFault } from './fault.js';
import { inferSplit } from './infer-split.js';
import { type FlatRequest, isPadded, rowsOf } from './layout.js';
import { type Merged, merge } from './merge.js';
import type { Plan } from './plan.js';
import { applySplit } from './split.js';

export interface JoinedRequest extends FlatRequest {
  readonly job: Job;
}

interface JoinContext {
  readonly target: CheckingTarget;
  readonly rules: Rules;
  readonly settings: Settings;
}

/** Thrown to end the work on requests that nobody waits for, or that were handed to the model in another way. */
class Abandoned {}

const firstLineOf = (error: unknown) => String(error instanceof Error ? error.message : error).split('\n')[0] as string;

/** Picks a few requests that cover the variety in `batch`, which is sorted by length. */
function chooseSamples(batch: readonly JoinedRequest[]): JoinedRequest[] {
  const first = batch[0] as JoinedRequest;
  // An 'items' rule accepts that items of different sizes change the answers, so only equal sizes can be compared.
  const alike = batch.filter(({ itemSizes }) => itemSizes === first.itemSizes);
  const proportions = ({ counts, rows }: JoinedRequest) => String(counts.map((count) => count / rows));
  const others = [
    alike.find(({ rows }) => (rows === 1) !== (first.rows === 1)),
    alike.find((request) => proportions(request) !== proportions(first)),
    alike.at(-1),
  ];
  const samples = [...new Set([first, ...others.filter((request) => request !== undefined)])];
  return samples.length > 1 ? samples : [first, first];
}

/** The model calls for one group whose requests are joined. It leaves unsettled the jobs that it cannot answer. */
export class JoinedCalls {
  #abandoned: AbortSignal | undefined;

  constructor(
    private readonly context: JoinContext,
    private readonly dispatcher: Dispatcher,
    private readonly isWanted: () => boolean,
  ) {}

  async join(plan: Plan, batch: readonly JoinedRequest[]): Promise<void> {
    // The calls stop once every caller has given up.
    const controller = new AbortController();
    const giveUp = () => batch.every(({ job }) => job.signal?.aborted) && controller.abort(new Abandoned());
    const canGiveUp = batch.every(({ job }) => job.signal);
    const listeners = canGiveUp ? batch.map(({ job }) => onAbort(job.signal as AbortSignal, giveUp)) : [];
    this.#abandoned = canGiveUp ? controller.signal : undefined;
    const verifies = this.context.settings.verify !== false;
    try {
      while (verifies && plan.needsCheck(batch) && !(await this.#check(plan, batch))) {
        batch = batch.filter(({ job }) => !job.settled);
        if (batch.length < 2) return;
      }
      await this.#answer(plan, batch);
    } catch (thrown) {
      if (thrown instanceof Abandoned) return;
      // A pad value may not fit its tensor.
      const fault = thrown instanceof Mismatch ? new JoinFault(['pad'], `does not fit: ${thrown.problem}`) : thrown;
      if (!(fault instanceof JoinFault)) throw thrown;
      if (fault.isTransient) plan.noteTransientFault(batch, verifies ? fault : undefined);
      else if (isPadded(batch)) plan.paddingFault = new JoinFault(fault.steps, `${fault.problem}, once padded`);
      else plan.fault = fault;
    } finally {
      for (const stopListening of listeners) stopListening();
    }
  }

  /** Compares a few answers with those of single calls. If a single call fails, settles its job and returns false. */
  async #check(plan: Plan, batch: readonly JoinedRequest[]): Promise<boolean> {
    const samples = chooseSamples(batch);
    const singles: unknown[] = [];
    for (const { job } of samples) {
      const single = await this.#call(job.args, undefined, 0);
      if (single instanceof Failed) {
        this.dispatcher.settle(job, single);
        return false;
      }
      singles.push(single);
    }
    const merged = merge(samples);
    const result = await this.#call(merged.args, merged.layout.widened, 0);
    if (result instanceof Failed) {
      const problem = `throws on a joined call (${firstLineOf(result.error)}) but not on its requests alone`;
      throw new JoinFault(['the model'], problem, hasCode(result.error, 'ERR_TORCH_OUT_OF_MEMORY'));
    }
    const { target, rules, settings } = this.context;
    const split = inferSplit(target.signature, rules, merged, result, singles);
    const tolerance = settings.tolerance ?? toleranceFor(target, (batch[0] as JoinedRequest).root);
    for (const [index, answer] of applySplit(split, result, merged).entries()) {
      const difference = compare(answer, singles[index], tolerance);
      if (difference) throw difference;
    }
    plan.learn(batch, split);
    plan.checksPassed++;
    return true;
  }

  /**
   * Runs a joined call and settles its jobs. A call that throws is halved, to find either the request at fault or a
   * size that fits in memory. Returns false if a request failed by itself.
   */
  async #answer(plan: Plan, batch: readonly JoinedRequest[]): Promise<boolean> {
    const merged = batch.length > 1 ? merge(batch) : undefined;
    const args = merged?.args ?? (batch[0] as JoinedRequest).job.args;
    const result = await this.#call(args, merged?.layout.widened, batch.length);
    if (merged && result instanceof Failed) {
      const middle = Math.ceil(batch.length / 2);
      const halves = [batch.slice(0, middle), batch.slice(middle)];
      let allSucceeded = true;
      for (const half of halves) allSucceeded = (await this.#answer(plan, half)) && allSucceeded;
      if (allSucceeded) plan.limitRows(Math.max(...halves.map(rowsOf)), firstLineOf(result.error));
      return allSucceeded;
    }
    const answers = merged ? this.#split(plan, merged, result) : [result];
    for (const [index, { job }] of batch.entries()) this.dispatcher.settle(job, answers[index]);
    return !(result instanceof Failed);
  }

  #split(plan: Plan, merged: Merged, result: unknown): unknown[] {
    let split = plan.splitFor(merged.requests);
    // Without a check, the split can only be guessed from the sizes of this result.
    split ??= inferSplit(this.context.target.signature, this.context.rules, merged, result, undefined);
    try {
      const answers = applySplit(split, result, merged);
      if (!plan.splitFor(merged.requests)) plan.learn(merged.requests, split);
      plan.calls++;
      return answers;
    } catch (thrown) {
      throw thrown instanceof JoinFault ? Object.assign(thrown, { isTransient: true }) : thrown;
    }
  }

  /** `served` is the number of requests that the call answers. A call that answers none is counted as a check. */
  async #call(args: readonly Value[], widened: Run | undefined, served: number): Promise<unknown> {
    if (!this.isWanted()) throw new Abandoned();
    const { target, counters } = this.dispatcher;
    const start = performance.now();
    const outcome = await outcomeOf(() =>
      widened ? widened(args, this.#abandoned) : target.run(args, this.#abandoned),
    );
    if (outcome instanceof Failed && outcome.error instanceof Abandoned) throw outcome.error;
    if (served === 0) counters.checkCall(performance.now() - start);
    else if (served === 1 || !(outcome instanceof Failed)) counters.modelCall(served, performance.now() - start);
    return outcome;
  }
}
