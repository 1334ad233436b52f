import { inspect } from 'node:util';
import type { LockstepReport } from '../bridge/descriptions.js';
import { BoundedMap } from '../support/bounded.js';
import { getOrInsert } from '../support/objects.js';
import { explainLockstep } from './explain.js';
import { Intake } from './intake/intake.js';
import { Joiner } from './join/joiner.js';
import type { Workload } from './schedule/scheduler.js';
import type { Settings } from './settings/options.js';
import type { CheckingTarget } from './settings/target.js';

const MAX_SETUPS = 32;
const HOW_TO_JOIN =
  "A compiled package has no graph to walk in lockstep, so its requests run one by one. If its rows never mix, pass verify: 'results' to join them, or put dynamic_batching in a served model's config. Or load the archive from torch.export.save.";

const setups = new WeakMap<CheckingTarget, Map<string, BatchSetup>>();

/** How one method is batched under one set of options. It is cached, so later batches reuse what joining has learnt. */
export class BatchSetup implements Workload {
  readonly intake: Intake;
  /** Set where the caller has chosen joining over lockstep. */
  readonly joiner: Joiner | undefined;
  #hasWarned = false;

  private constructor(
    readonly target: CheckingTarget,
    settings: Settings,
  ) {
    this.intake = new Intake(target, settings);
    const { rules } = this.intake;
    if (settings.verify !== true || rules.hasItems) this.joiner = new Joiner(target, rules, settings);
  }

  /** Throws for rules that do not fit the method. */
  static for(target: CheckingTarget, settings: Settings): BatchSetup {
    const known = getOrInsert(setups, target, () => new BoundedMap<string, BatchSetup>(MAX_SETUPS));
    const { rules, stack, verify, tolerance, maxBatchSize, maxPadding } = settings;
    const rulesKey = rules.length > 0 ? inspect(rules, { depth: 3, maxArrayLength: null, maxStringLength: null }) : '';
    const key = `${stack} ${verify} ${tolerance} ${maxBatchSize} ${maxPadding} ${rulesKey}`;
    return getOrInsert(known, key, () => new BatchSetup(target, settings));
  }

  /** Call this when several requests wait. It warns, once, if only joining could batch them and joining is off. */
  warnIfNotJoined({ maxBatchSize }: Settings): void {
    const { hasGraph, stateful, maxRows, signature } = this.target;
    if (hasGraph || this.#hasWarned || this.joiner || stateful || Math.min(maxBatchSize, maxRows) < 2) return;
    this.#hasWarned = true;
    process.emitWarning(`${signature.name}: ${HOW_TO_JOIN}`, { code: 'TORCH_NOT_BATCHABLE' });
  }

  /** With `before`, leaves out what lockstep had done at the time of that report. */
  explain(before?: LockstepReport): string {
    const { target, joiner } = this;
    const writes = target.describeState().join('; ');
    const groups = [...(joiner?.explain() ?? []), ...explainLockstep(target.lockstepReport(), before)];
    const state = target.stateful
      ? `The model has state that this method writes, so its calls run one by one, in order: ${writes}. Only the steps of sequences share work.`
      : writes && `It reads state, so waiting calls run before that changes: ${writes}.`;
    const idle = !target.hasGraph && !joiner ? HOW_TO_JOIN : 'No requests have shared any work yet.';
    return [String(target.signature), state, ...(groups.length > 0 || target.stateful ? groups : [idle])]
      .filter(Boolean)
      .join('\n');
  }
}
