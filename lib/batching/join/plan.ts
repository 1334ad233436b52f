import { BoundedMap } from '../../support/bounded.js';
import { plural } from '../../support/text.js';
import type { JoinFault } from './fault.js';
import { type FlatRequest, isPadded } from './layout.js';
import type { Split } from './split.js';

const MAX_SIZES = 256;
const CALLS_BETWEEN_CHECKS = 256;
/** After a joined call fails for its size, the row limit holds for this many groups. */
const GROUPS_KEPT_SMALL = 64;
const MAX_TRANSIENT_FAULTS = 3;

/**
 * The conditions, other than sizes, that each need a check. For example, `squeeze()` acts only when there is one row.
 */
function situationsOf(requests: readonly FlatRequest[]): string[] {
  return [
    ...requests.map(({ rows }) => (rows === 1 ? 'one row' : 'many rows')),
    ...(isPadded(requests) ? ['padded'] : []),
  ];
}

/** What is known about joining one family of requests in one way. */
export class Plan {
  /** Set once the plan has been rejected. */
  fault: JoinFault | undefined;
  /** Why only requests of equal lengths are joined, if padding changes the model's answers. */
  paddingFault: JoinFault | undefined;
  checksPassed = 0;
  calls = 0;
  readonly #bySize = new BoundedMap<string, { readonly split: Split; readonly checked: Set<string> }>(MAX_SIZES);
  #transientFaults = 0;
  #rowLimit = Infinity;
  /** The error message of the last call that was too large. */
  #rowLimitReason = '';
  #groupsKeptSmall = 0;

  /** `description` has a line for each slot, which says how the slot is joined. */
  constructor(readonly description: readonly string[]) {}

  get isInUse(): boolean {
    return this.calls > 0 && !this.fault;
  }

  get rowLimit(): number {
    return this.#groupsKeptSmall > 0 ? this.#rowLimit : Infinity;
  }

  /** The most rows for the calls of the next group. */
  takeRowLimit(): number {
    const { rowLimit } = this;
    this.#groupsKeptSmall--;
    return rowLimit;
  }

  limitRows(rows: number, reason: string): void {
    this.#rowLimit = Math.min(this.rowLimit, rows);
    this.#groupsKeptSmall = GROUPS_KEPT_SMALL;
    this.#rowLimitReason = reason;
  }

  splitFor([first]: readonly FlatRequest[]): Split | undefined {
    return first && this.#bySize.get(first.layout.key)?.split;
  }

  needsCheck(requests: readonly FlatRequest[]): boolean {
    const checked = this.#bySize.get((requests[0] as FlatRequest).layout.key)?.checked;
    return (
      !checked || this.calls % CALLS_BETWEEN_CHECKS === 0 || !situationsOf(requests).every((each) => checked.has(each))
    );
  }

  /** Records how the results of these requests were split. */
  learn(requests: readonly FlatRequest[], split: Split): void {
    this.#bySize.set((requests[0] as FlatRequest).layout.key, { split, checked: new Set(situationsOf(requests)) });
  }

  /**
   * Forgets the split after a transient fault, such as a near tie. The plan is rejected if checks often find such
   * faults. `found` is undefined without checks, since a wrongly guessed split does not count against the plan.
   */
  noteTransientFault(requests: readonly FlatRequest[], found: JoinFault | undefined): void {
    this.#bySize.delete((requests[0] as FlatRequest).layout.key);
    if (found && ++this.#transientFaults > MAX_TRANSIENT_FAULTS + this.calls / 4) this.fault = found;
  }

  describe(): string[] {
    const verdict = this.fault
      ? `rejected: ${this.fault}.`
      : this.checksPassed > 0
        ? `in use: joined answers matched single calls in ${plural(this.checksPassed, 'check')}.`
        : 'in use, with no answer compared.';
    const lines = [verdict];
    if (this.paddingFault) lines.push(`Only requests of equal lengths are joined: ${this.paddingFault}.`);
    if (this.rowLimit < Infinity) {
      const limit = plural(this.rowLimit, 'row');
      lines.push(`For now, calls are kept to ${limit}, since a larger one failed: ${this.#rowLimitReason}`);
    }
    return [...lines, ...this.description];
  }
}
