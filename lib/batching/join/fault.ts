import { formatPath, type Step } from '../../values/schema/paths.js';

/** Why requests cannot be joined in some way. It is thrown, but it is nobody's error and never reaches a caller. */
export class JoinFault {
  constructor(
    readonly steps: readonly Step[],
    readonly problem: string,
    /** As with a near tie that rounding tipped. */
    public mayNotRecur = false,
  ) {}

  toString(): string {
    return `${formatPath(this.steps)} ${this.problem}`;
  }
}
