import { formatPath, type Step } from '../../values/schema/paths.js';

/** The reason why requests cannot be joined in some way. It is thrown internally, and never reaches a caller. */
export class JoinFault {
  constructor(
    readonly steps: readonly Step[],
    readonly problem: string,
    /** Whether the fault may not happen again, as with a near tie that rounding decided. */
    public isTransient = false,
  ) {}

  toString(): string {
    return `${formatPath(this.steps)} ${this.problem}`;
  }
}
