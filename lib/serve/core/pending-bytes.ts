import { ProtocolError } from '../protocol/errors.js';
import { howToRaise } from '../protocol/limits.js';

/** The bytes that one request and its response occupy, until the response has been sent. */
export interface Reservation {
  bytes: number;
  /** Set once the request has changed a model's state. It cannot be retried, so its response is never refused. */
  hasChangedState?: boolean;
}

/** Enforces `maxPendingBytes` over the requests and responses in flight on every transport. */
export class PendingBytes {
  #total = 0;

  constructor(private readonly limit: number) {}

  /** Returns an error if the total is now over the limit. A lone request is exempt, or it could never succeed. */
  add(reservation: Reservation, bytes: number): ProtocolError | undefined {
    reservation.bytes += bytes;
    this.#total += bytes;
    if (this.#total <= this.limit || this.#total === reservation.bytes || reservation.hasChangedState) return undefined;
    return new ProtocolError(
      'unavailable',
      `The server holds too many requests. Try again shortly. ${howToRaise('maxPendingBytes')}`,
    );
  }

  release(reservation: Reservation): void {
    this.#total -= reservation.bytes;
    reservation.bytes = 0;
  }
}
