import { inspect } from 'node:util';
import { BoundedMap } from '../../support/bounded.js';
import type { Sequence, Value } from '../../values/tree/value.js';
import { isDense, someValue } from '../../values/tree/walk.js';
import { TOLERANCES, toleranceOf } from '../merge/compare.js';
import { Dissector } from '../merge/dissect.js';
import { Intake } from '../merge/intake.js';
import { candidatesFor } from '../merge/interpretations.js';
import type { Member } from '../merge/layout.js';
import type { Difference } from '../merge/plan-fault.js';
import { findRagged } from '../merge/ragged.js';
import type { Settings } from '../settings/options.js';
import { canHold, Rules } from '../settings/rules.js';
import type { BatchTarget } from '../settings/target.js';
import { Budget } from './budget.js';
import { describeArguments, describeFault, describePlans } from './explain.js';
import { Plan } from './plan.js';

const MOST_PLANS = 256;
const MOST_PLANNERS = 32;

const planners = new WeakMap<BatchTarget, Map<string, Planner>>();

/** What is known about batching one method under one set of rules. It outlives the batches and batchers that ask. */
export class Planner {
  readonly target: BatchTarget;
  readonly rules: Rules;
  readonly intake: Intake;
  readonly verify: boolean;
  readonly budget = new Budget();
  readonly #names: readonly string[];
  readonly #takesObjects: boolean;
  readonly #plans = new BoundedMap<string, Plan>(MOST_PLANS);
  #dissectors: Dissector[] | undefined;
  /** The last to give a proven plan. */
  #favourite: Dissector | undefined;
  #warned = false;
  #stateVersion: number | undefined;

  private constructor(target: BatchTarget, { rules, stack, verify }: Settings) {
    const { parameters } = target.signature;
    this.target = target;
    this.rules = new Rules(target.signature, rules);
    this.intake = new Intake(this.rules, stack);
    this.verify = verify;
    this.#stateVersion = target.stateVersion;
    this.#names = parameters.map(({ name }) => name);
    this.#takesObjects = parameters.some(({ type }) => canHold(type, 'class'));
  }

  /** Throws for rules that do not fit the method. */
  static for(target: BatchTarget, settings: Settings): Planner {
    const known = planners.get(target) ?? new BoundedMap<string, Planner>(MOST_PLANNERS);
    planners.set(target, known);
    const { rules, stack, verify } = settings;
    const spelt = rules.length > 0 ? inspect(rules, { depth: 3, maxArrayLength: null, maxStringLength: null }) : '';
    const key = `${stack} ${verify} ${spelt}`;
    if (!known.has(key)) known.set(key, new Planner(target, settings));
    return known.get(key) as Planner;
  }

  rootOf(args: Value[]): Sequence {
    return { kind: 'tuple', items: args, names: this.#names };
  }

  /** State must see calls in the order made, and a class instance cannot be copied to wait. */
  mustRunNow(root: Sequence): boolean {
    if (this.target.stateful) return true;
    return this.#takesObjects && someValue(root, (value) => (value as { kind?: string } | null)?.kind === 'object');
  }

  /** The ways in which a request might still be merged: the one that is proven, or all that have not failed. */
  readingsOf(root: Sequence): Member[] {
    // A model that kept its rows apart in one state need not do so in the next.
    if (this.#stateVersion !== this.target.stateVersion) this.#plans.clear();
    this.#stateVersion = this.target.stateVersion;
    this.#dissectors ??= candidatesFor(this.target).map((each) => new Dissector(each, this.rules.matcher));
    const ragged = findRagged(root, this.rules.offsets);
    const likely = this.#favourite?.dissect(root, ragged);
    if (likely && this.knownPlan(likely)?.proof) return [likely];
    const readings: Member[] = [];
    for (const dissector of this.#dissectors) {
      if (!ragged && !dissector.candidate.closed) continue;
      const member = dissector === this.#favourite ? likely : dissector.dissect(root, ragged);
      if (!member || readings.some(({ layout }) => layout.key === member.layout.key)) continue;
      const plan = this.knownPlan(member);
      if (plan?.proof) {
        this.#favourite = dissector;
        return [member];
      }
      if (!plan?.abandoned) readings.push(member);
    }
    return readings;
  }

  knownPlan({ layout }: Member): Plan | undefined {
    return this.#plans.get(layout.family);
  }

  planFor(member: Member): Plan {
    const plan = this.knownPlan(member) ?? new Plan(describeArguments(member), this.budget);
    // Once the limit is near, setting it again makes the plan that was used longest ago the one to go.
    if (this.#plans.size > MOST_PLANS / 2 || !this.knownPlan(member)) this.#plans.set(member.layout.family, plan);
    return plan;
  }

  /** That of the coarsest arithmetic that a request is known to meet. */
  toleranceFor({ root }: Member): number {
    const { dtype, device } = this.target;
    const brings = (half: string) => someValue(root, (value) => isDense(value) && value.dtype === half);
    const coarsest = (['bfloat16', 'float16'] as const).find((half) => dtype === half || brings(half));
    // On CUDA, PyTorch runs float32 convolutions in TF32.
    return !coarsest && device?.startsWith('cuda') ? TOLERANCES.tf32 : toleranceOf(coarsest);
  }

  warn(fault: Difference): void {
    if (this.#warned) return;
    this.#warned = true;
    const message = `${this.target.signature.name} cannot be batched, so these calls run one by one: ${describeFault(fault)}`;
    process.emitWarning(message, { code: 'TORCH_NOT_BATCHABLE' });
  }

  explain(): string {
    const writes = (this.target.describeState?.() ?? []).join('; ');
    const lines = this.target.stateful
      ? [
          `The model has state that this method writes, so its calls run one by one, in order, and are never merged or repeated. ${writes}`,
        ]
      : describePlans([...this.#plans.values()], this.verify);
    if (writes && !this.target.stateful)
      lines.push(`It reads state, and is checked again when that changes: ${writes}.`);
    return [String(this.target.signature), ...lines].join('\n');
  }
}
