import { formatPath, type Step } from '../../values/schema/paths.js';

/** Why a plan does not hold. It is thrown, but it is nobody's error and never reaches a caller. */
export class PlanFault {
  /** Small enough to be a near tie that rounding tipped. */
  near = false;
  /** The model was seen to answer one request by another's values, which no rounding explains. */
  mixes = false;
  /** Seen among the model's operators, while the results agreed. */
  inside = false;
  /** A rule that might help. */
  hint: string | undefined;
  /** What the model was given when this showed. */
  setting = '';

  constructor(
    readonly kind: 'size' | 'constant' | 'value' | 'error',
    readonly steps: readonly Step[],
    readonly problem: string,
  ) {}

  toString(): string {
    return `${formatPath(this.steps)} ${this.problem}${this.setting}`;
  }
}
