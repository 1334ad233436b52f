import { inspect } from 'node:util';
import { BoundedMap } from '../../support/bounded.js';
import { remembered } from '../../support/objects.js';
import type { ItemList, Value } from '../../values/tree/value.js';
import { isDense, someValue } from '../../values/tree/walk.js';
import { TOLERANCES, toleranceOf } from '../merge/compare.js';
import { Dissector } from '../merge/dissect.js';
import { Intake } from '../merge/intake.js';
import { interpretationsOf } from '../merge/interpretations.js';
import type { DissectedRequest } from '../merge/layout.js';
import { PlanFault } from '../merge/plan-fault.js';
import { findRagged } from '../merge/ragged.js';
import type { Settings } from '../settings/options.js';
import { canHold, Rules } from '../settings/rules.js';
import type { BatchTarget } from '../settings/target.js';
import { Budget } from './budget.js';
import { describeArguments, describeFault, describePlans } from './explain.js';
import { Plan } from './plan.js';

const MAX_PLANS = 256;
const MAX_PLAN_CACHES = 32;

const planCaches = new WeakMap<BatchTarget, Map<string, PlanCache>>();

/** What is known about batching one method under one set of rules. It outlives the batches and batchers that ask. */
export class PlanCache {
  readonly target: BatchTarget;
  readonly rules: Rules;
  readonly intake: Intake;
  readonly verify: boolean;
  /** Whether checks look at the operators inside the model, and not only at its results. */
  readonly watches: boolean;
  readonly #tolerance: number | undefined;
  readonly budget: Budget;
  readonly #names: readonly string[];
  readonly #takesObjects: boolean;
  readonly #plans = new BoundedMap<string, Plan>(MAX_PLANS);
  #dissectors: Dissector[] | undefined;
  /** The dissector that last led to a verified plan. It is tried first. */
  #favourite: Dissector | undefined;
  readonly #warnings = new Set<string>();
  #reportedUnexpected = false;
  #stateVersion: number | undefined;

  private constructor(target: BatchTarget, { rules, stack, verify, tolerance }: Settings) {
    const { parameters } = target.signature;
    this.target = target;
    this.rules = new Rules(target, [...(target.storedRules ?? []), ...rules]);
    this.intake = new Intake(this.rules, stack);
    // How a state merges can only be found by checking.
    this.verify = verify !== false || target.statePlaces !== undefined;
    this.watches = verify === true && target.watchable === true;
    this.budget = new Budget(this.watches);
    this.#tolerance = tolerance;
    this.#stateVersion = target.stateVersion;
    this.#names = parameters.map(({ name }) => name);
    this.#takesObjects = parameters.some(({ type }) => canHold(type, 'class'));
  }

  /** Throws for rules that do not fit the method. */
  static for(target: BatchTarget, settings: Settings): PlanCache {
    const known = remembered(planCaches, target, () => new BoundedMap<string, PlanCache>(MAX_PLAN_CACHES));
    const { rules, stack, verify, tolerance } = settings;
    const spelt = rules.length > 0 ? inspect(rules, { depth: 3, maxArrayLength: null, maxStringLength: null }) : '';
    const key = `${stack} ${verify} ${tolerance} ${spelt}`;
    return remembered(known, key, () => new PlanCache(target, settings));
  }

  rootOf(args: Value[]): ItemList {
    return { kind: 'tuple', items: args, names: this.#names };
  }

  /** State must see calls in the order made, and a class instance cannot be copied to wait. */
  mustRunNow(root: ItemList): boolean {
    if (this.target.stateful) return true;
    return this.#takesObjects && someValue(root, (value) => (value as { kind?: string } | null)?.kind === 'object');
  }

  /** The ways in which a request might still be merged: the one that is verified, or all that have not failed. */
  dissectionsOf(root: ItemList): DissectedRequest[] {
    // A model that kept its rows apart in one state need not do so in the next.
    if (this.#stateVersion !== this.target.stateVersion) this.#plans.clear();
    this.#stateVersion = this.target.stateVersion;
    this.#dissectors ??= interpretationsOf(this.target).map((each) => new Dissector(each, this.rules.matcher));
    const ragged = findRagged(root, this.rules.offsets);
    const likely = this.#favourite?.dissect(root, ragged);
    if (likely && this.knownPlan(likely)?.evidence) return [likely];
    const dissections: DissectedRequest[] = [];
    for (const dissector of this.#dissectors) {
      if (!ragged && !dissector.interpretation.closed) continue;
      const request = dissector === this.#favourite ? likely : dissector.dissect(root, ragged);
      if (!request || dissections.some(({ layout }) => layout.key === request.layout.key)) continue;
      const plan = this.knownPlan(request);
      if (plan?.evidence) {
        this.#favourite = dissector;
        return [request];
      }
      if (!plan?.abandoned) dissections.push(request);
    }
    return dissections;
  }

  knownPlan({ layout }: DissectedRequest): Plan | undefined {
    return this.#plans.get(layout.family);
  }

  planFor(request: DissectedRequest): Plan {
    const plan = this.knownPlan(request) ?? new Plan(describeArguments(request), this.budget);
    // Once the limit is near, setting it again makes the plan that was used longest ago the one to go.
    if (this.#plans.size > MAX_PLANS / 2 || !this.knownPlan(request)) this.#plans.set(request.layout.family, plan);
    return plan;
  }

  /** How far rounding may move an answer, by the least precise dtype that the model or the request has. */
  toleranceFor({ root }: DissectedRequest): number {
    if (this.#tolerance) return this.#tolerance;
    const { dtype, device, quantized } = this.target;
    // A difference in the last bit can tip a number over to the next of its 256 levels.
    if (quantized) return TOLERANCES.bfloat16;
    const brings = (half: string) => someValue(root, (value) => isDense(value) && value.dtype === half);
    const coarsest = (['bfloat16', 'float16'] as const).find((half) => dtype === half || brings(half));
    // On CUDA, PyTorch runs float32 convolutions in TF32.
    return !coarsest && device?.startsWith('cuda') ? TOLERANCES.tf32 : toleranceOf(coarsest);
  }

  warn(fault: PlanFault, consequence = 'cannot be batched, so these calls run one by one'): void {
    if (this.#warnings.has(consequence)) return;
    this.#warnings.add(consequence);
    const message = `${this.target.signature.name} ${consequence}: ${describeFault(fault)}`;
    process.emitWarning(message, { code: 'TORCH_NOT_BATCHABLE' });
  }

  /** The plan rests, as after a near tie, and the first such error is a warning. */
  reportUnexpected(plan: Plan, error: unknown): void {
    const fault = new PlanFault('error', ['batching'], `met an unexpected error, which is worth reporting (${error})`);
    plan.drop(fault, true);
    if (this.#reportedUnexpected) return;
    this.#reportedUnexpected = true;
    process.emitWarning(`Calls of ${this.target.signature.name} run one by one: ${fault}.`, {
      code: 'TORCH_NOT_BATCHABLE',
      detail: error instanceof Error ? error.stack : undefined,
    });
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
