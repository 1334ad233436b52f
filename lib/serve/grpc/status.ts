import { Metadata, type StatusObject, status } from '@grpc/grpc-js';
import { shorten } from '../../support/text.js';
import { REQUEST_ID, type Visit } from '../core/access-log.js';
import type { FailureKind, ProtocolError } from '../protocol/errors.js';

const CODES: Record<FailureKind, status> = {
  invalid: status.INVALID_ARGUMENT,
  unauthenticated: status.UNAUTHENTICATED,
  forbidden: status.PERMISSION_DENIED,
  'not-found': status.NOT_FOUND,
  'wrong-method': status.UNIMPLEMENTED,
  'too-large': status.RESOURCE_EXHAUSTED,
  'unknown-encoding': status.UNIMPLEMENTED,
  cancelled: status.CANCELLED,
  internal: status.INTERNAL,
  unsupported: status.UNIMPLEMENTED,
  unavailable: status.UNAVAILABLE,
  'timed-out': status.DEADLINE_EXCEEDED,
};

/** Clients drop a call whose trailers pass 8 KiB, and a character may take nine bytes there. */
const MAX_DETAILS = 800;

export function trailersOf(visit: Visit | undefined): Metadata | undefined {
  if (!visit) return undefined;
  const trailers = new Metadata();
  trailers.set(REQUEST_ID, visit.request_id);
  return trailers;
}

export function statusOf({ kind, message }: ProtocolError, visit?: Visit): StatusObject {
  return {
    code: CODES[kind],
    details: shorten(message, MAX_DETAILS).toWellFormed(),
    metadata: trailersOf(visit) ?? new Metadata(),
  };
}
