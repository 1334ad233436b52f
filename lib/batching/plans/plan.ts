import { BoundedMap } from '../../support/bounded.js';
import type { Member } from '../merge/layout.js';
import type { Difference } from '../merge/plan-fault.js';
import type { Budget } from './budget.js';
import { type Proof, sizesOf } from './evidence.js';

/** Batches between checks. The gap doubles with each check that passes. */
const FIRST_GAP = 64;
const LONGEST_GAP = 1024;
/** Requests that go by before a doubted plan is tried again, or a batch may be large again. */
const REST = 256;
const MOST_STRIKES = 4;
const MOST_SIZES = 256;

/** What is known about merging one family of requests in one way. */
export class Plan {
  /** What is merged and how, a line for each place. */
  readonly description: readonly string[];
  /** The proof for all sizes, but those at which the result had another form. */
  proof: Proof | undefined;
  /** Why it is not used, if it is not. */
  fault: Difference | undefined;
  /** The model reads its dicts in order, so only requests with the same key order merge. */
  ordered = false;
  checksPassed = 0;
  /** Settles when the check in progress is over. */
  checking: Promise<unknown> | undefined;
  readonly #budget: Budget;
  readonly #proofsBySize = new BoundedMap<string, Proof | undefined>(MOST_SIZES);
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

  get dueForCheck(): boolean {
    return this.#batches >= this.#nextCheck && this.#budget.affordsRecheck;
  }

  get rowLimit(): number {
    return this.#budget.served < this.#limitedUntil ? this.#rowLimit : Infinity;
  }

  proofFor(member: Member): Proof | undefined {
    if (this.#proofsBySize.size === 0) return this.proof;
    const sizes = sizesOf(member);
    return this.#proofsBySize.has(sizes) ? this.#proofsBySize.get(sizes) : this.proof;
  }

  accept(proof: Proof, member: Member): void {
    const sizes = sizesOf(member);
    const isGeneral = !this.proof || this.proof === proof || this.proof.sizes === sizes;
    if (isGeneral) this.proof = proof;
    else this.#proofsBySize.set(sizes, proof);
    this.fault = undefined;
    this.#strikes = Math.max(this.#strikes - 0.25, 0);
    this.#nextCheck = this.#batches + Math.min(FIRST_GAP * 2 ** this.checksPassed++, LONGEST_GAP);
  }

  /** Takes a guess for a proof. */
  trust(proof: Proof): void {
    this.proof = proof;
    this.#proofsBySize.clear();
  }

  /** A check showed nothing either way. */
  postponeCheck(): void {
    this.#nextCheck = this.#batches + FIRST_GAP;
  }

  ranBatch(): void {
    this.#batches++;
  }

  /** For a while, after a batch was too large for the model or the device. */
  limitRows(rows: number): void {
    this.#rowLimit = Math.min(this.rowLimit, rows);
    this.#limitedUntil = this.#budget.served + REST;
  }

  /** A batch's result did not have the verified sizes or constants. */
  surprise(difference: Difference, proof: Proof, member: Member): void {
    const sizes = sizesOf(member);
    if (sizes !== proof.sizes) this.#proofsBySize.set(sizes, undefined);
    // Sizes that depend on values could one day add up to the expected total and go unnoticed.
    else if (difference.kind === 'size' || ++this.#surprises > 2 + this.#batches / 4) this.drop(difference, false);
  }

  /** Forgets the proof. After a near tie the plan is checked again, at once the first time and then ever more rarely. */
  drop(difference: Difference, mayBeTie: boolean): void {
    this.fault = difference;
    this.proof = undefined;
    this.#proofsBySize.clear();
    if (!mayBeTie || this.abandoned || ++this.#strikes > MOST_STRIKES) this.#restsUntil = Infinity;
    else if (this.#strikes > 1) this.#restsUntil = this.#budget.served + REST * 4 ** (this.#strikes - 2);
  }
}
