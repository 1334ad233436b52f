import { BoundedMap } from '../../support/bounded.js';
import { plural } from '../../support/text.js';
import type { JoinFault } from './fault.js';
import { type DissectedRequest, isPadded } from './layout.js';
import type { Split } from './split.js';

const MAX_SIZES = 256;
const CALLS_BETWEEN_CHECKS = 256;
/** After a joined call that was too large, this many groups are cut smaller. */
const GROUPS_KEPT_SMALL = 64;
const MAX_STRIKES = 3;

/** What can change how a model answers, beside the sizes: `squeeze()` acts on one row only, for example. */
function situationsOf(requests: readonly DissectedRequest[]): string[] {
  return [
    ...requests.map(({ rows }) => (rows === 1 ? 'one row' : 'many rows')),
    ...(isPadded(requests) ? ['padded'] : []),
  ];
}

/** What is known about joining one family of requests in one way. */
export class Plan {
  /** Why it is not used, if it is not. */
  fault: JoinFault | undefined;
  /** Why only requests of equal lengths are joined, if padding changes the model's answers. */
  paddingFault: JoinFault | undefined;
  /** What the last call that was too large failed with. */
  rowLimitReason = '';
  checksPassed = 0;
  calls = 0;
  readonly #bySize = new BoundedMap<string, { readonly split: Split; readonly checked: Set<string> }>(MAX_SIZES);
  #strikes = 0;
  #rowLimit = Infinity;
  #groupsKeptSmall = 0;

  /** `description` says what is joined and how, a line for each place. */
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
    this.rowLimitReason = reason;
  }

  splitFor([first]: readonly DissectedRequest[]): Split | undefined {
    return first && this.#bySize.get(first.layout.key)?.split;
  }

  needsCheck(requests: readonly DissectedRequest[]): boolean {
    const checked = this.#bySize.get((requests[0] as DissectedRequest).layout.key)?.checked;
    return (
      !checked || this.calls % CALLS_BETWEEN_CHECKS === 0 || !situationsOf(requests).every((each) => checked.has(each))
    );
  }

  /** Records how the results of these requests were split. */
  learn(requests: readonly DissectedRequest[], split: Split): void {
    this.#bySize.set((requests[0] as DissectedRequest).layout.key, { split, checked: new Set(situationsOf(requests)) });
  }

  /** For a fault that may not recur, such as a near tie. The plan ends if checks often find one; a bad guess is none. */
  doubt(requests: readonly DissectedRequest[], found: JoinFault | undefined): void {
    this.#bySize.delete((requests[0] as DissectedRequest).layout.key);
    if (found && ++this.#strikes > MAX_STRIKES + this.calls / 4) this.fault = found;
  }

  describe(): string[] {
    const verdict = this.fault
      ? `rejected: ${this.fault}.`
      : this.checksPassed > 0
        ? `in use: joined answers matched single calls in ${plural(this.checksPassed, 'check')}.`
        : 'in use, with no answer compared.';
    return [
      verdict,
      ...(this.paddingFault ? [`Only requests of equal lengths are joined: ${this.paddingFault}.`] : []),
      ...(this.rowLimit < Infinity
        ? [
            `For now, calls are kept to ${plural(this.rowLimit, 'row')}, since a larger one failed: ${this.rowLimitReason}`,
          ]
        : []),
      ...this.description,
    ];
  }
}
