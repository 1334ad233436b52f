import { BoundedMap } from '../../support/bounded.js';
import type { DissectedRequest } from '../merge/layout.js';
import type { PlanFault } from '../merge/plan-fault.js';
import type { Budget } from './budget.js';
import { type Evidence, PADDED, REORDERED, situationsOf, sizesOf } from './evidence.js';
import type { Guard } from './watch.js';

/** Batches between checks. The gap doubles with each check that passes. */
const FIRST_GAP = 64;
const MAX_GAP = 1024;
/** Requests that go by before a doubted plan is tried again, or a batch may be large again. */
const REST = 256;
const MAX_STRIKES = 4;
const MAX_SIZES = 256;

/** What is known about merging one family of requests in one way. */
export class Plan {
  /** What is merged and how, a line for each place. */
  readonly description: readonly string[];
  /** The evidence in general. Sizes at which the result had another form have evidence of their own. */
  evidence: Evidence | undefined;
  /** Why it is not used, if it is not. */
  fault: PlanFault | undefined;
  /** The model reads its dicts in order, so only requests with the same key order merge. */
  ordered = false;
  /** Why only requests of equal lengths merge, if padding changes the model's answers. */
  paddingFault: PlanFault | undefined;
  /** Set once the model's operators have been watched. */
  guard: Guard | undefined;
  /** What the last batch that was too large failed with. */
  rowLimitReason = '';
  checksPassed = 0;
  /** Settles when the check in progress is over. */
  checking: Promise<unknown> | undefined;
  readonly #budget: Budget;
  readonly #evidenceBySize = new BoundedMap<string, Evidence | undefined>(MAX_SIZES);
  #restsUntil = 0;
  #strikes = 0;
  #batches = 0;
  #surprises = 0;
  #nextCheck = FIRST_GAP;
  #rowLimit = Infinity;
  #limitedUntil = 0;

  constructor(description: readonly string[], budget: Budget) {
    this.description = description;
    this.#budget = budget;
  }

  get usable(): boolean {
    return this.#budget.served >= this.#restsUntil;
  }

  get abandoned(): boolean {
    return this.#restsUntil === Infinity;
  }

  /** Whether one more near tie would still leave it in use. */
  get hasSecondChance(): boolean {
    return this.#strikes === 0;
  }

  get dueForCheck(): boolean {
    return this.#batches >= this.#nextCheck && this.#budget.affordsRecheck;
  }

  get rowLimit(): number {
    return this.#budget.served < this.#limitedUntil ? this.#rowLimit : Infinity;
  }

  /** Whether it is in use for requests that differ as these do. */
  takes(requests: readonly DissectedRequest[]): boolean {
    if (!this.usable || !(this.ordered || this.paddingFault)) return this.usable;
    const situations = situationsOf(requests);
    return !(this.ordered && situations & REORDERED) && !(this.paddingFault && situations >= PADDED);
  }

  evidenceFor(request: DissectedRequest): Evidence | undefined {
    if (this.#evidenceBySize.size === 0) return this.evidence;
    const sizes = sizesOf(request);
    return this.#evidenceBySize.has(sizes) ? this.#evidenceBySize.get(sizes) : this.evidence;
  }

  accept(evidence: Evidence, request: DissectedRequest): void {
    const sizes = sizesOf(request);
    const isGeneral = !this.evidence || this.evidence === evidence || this.evidence.sizes === sizes;
    if (isGeneral) this.evidence = evidence;
    else this.#evidenceBySize.set(sizes, evidence);
    this.fault = undefined;
    this.#strikes = Math.max(this.#strikes - 0.25, 0);
    this.#nextCheck = this.#batches + Math.min(FIRST_GAP * 2 ** this.checksPassed++, MAX_GAP);
  }

  /** With `verify: false`, a split that was only guessed stands in for evidence. */
  trust(evidence: Evidence): void {
    this.evidence = evidence;
    this.#evidenceBySize.clear();
  }

  /** A check showed nothing either way. */
  postponeCheck(): void {
    this.#nextCheck = this.#batches + FIRST_GAP;
  }

  ranBatch(): void {
    this.#batches++;
  }

  /** Keeps batches to this many rows for a while, after a larger one was too much for the model or the device. */
  limitRows(rows: number, reason: string): void {
    this.rowLimitReason = reason;
    this.#rowLimit = Math.min(this.rowLimit, rows);
    this.#limitedUntil = this.#budget.served + REST;
  }

  /** A batch's result did not have the verified sizes or constants. */
  surprise(difference: PlanFault, evidence: Evidence, request: DissectedRequest): void {
    const sizes = sizesOf(request);
    if (sizes !== evidence.sizes) this.#evidenceBySize.set(sizes, undefined);
    // A wrong size means that sizes depend on values. Such sizes could add up right by chance one day, so the plan
    // goes.
    else if (difference.kind === 'size' || ++this.#surprises > 2 + this.#batches / 4) this.drop(difference, false);
  }

  /**
   * Forgets the evidence. After a near tie the plan is checked again, at once the first time and then ever more rarely.
   */
  drop(difference: PlanFault, mayBeTie: boolean): void {
    this.fault = difference;
    this.evidence = undefined;
    this.#evidenceBySize.clear();
    if (!mayBeTie || this.abandoned || ++this.#strikes > MAX_STRIKES) this.#restsUntil = Infinity;
    else if (this.#strikes > 1) this.#restsUntil = this.#budget.served + REST * 4 ** (this.#strikes - 2);
  }
}
