import { ProtocolError } from '../protocol/errors.js';
import { raise } from '../protocol/limits.js';

/** The bytes that one request holds, until it is answered. */
export interface Claim {
  bytes: number;
}

/** The bytes of all the requests in hand, over every transport. */
export class HeldBytes {
  #total = 0;

  constructor(private readonly limit: number) {}

  /** Gives the refusal, where they are now too many. */
  add(claim: Claim, bytes: number): ProtocolError | undefined {
    claim.bytes += bytes;
    this.#total += bytes;
    if (this.#total <= this.limit) return undefined;
    return new ProtocolError(
      'unavailable',
      `The server holds too many requests. Try again shortly. ${raise('maxPendingBytes')}`,
    );
  }

  release(claim: Claim): void {
    this.#total -= claim.bytes;
    claim.bytes = 0;
  }
}
