import { ProtocolError } from '../protocol/errors.js';
import { raise } from '../protocol/limits.js';

/** The bytes that one request and its answer hold, until that has been sent. */
export interface Claim {
  bytes: number;
  /** The request has changed a state, so it cannot be sent again, and its answer is never refused. */
  isOwed?: boolean;
}

/** The bytes of all the requests and answers in hand, over every transport. */
export class HeldBytes {
  #total = 0;

  constructor(private readonly limit: number) {}

  /** Gives the refusal, where they are now too many. One answer may pass the limit by itself, or it could never be had. */
  add(claim: Claim, bytes: number): ProtocolError | undefined {
    claim.bytes += bytes;
    this.#total += bytes;
    if (this.#total <= this.limit || this.#total === claim.bytes || claim.isOwed) return undefined;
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
