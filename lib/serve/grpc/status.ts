import { Metadata, type StatusObject, status } from '@grpc/grpc-js';
import { shorten } from '../../support/text.js';
import { type AccessRecord, REQUEST_ID } from '../core/access-log.js';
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

export function trailersOf(record: AccessRecord | undefined): Metadata | undefined {
  if (!record) return undefined;
  const trailers = new Metadata();
  trailers.set(REQUEST_ID, record.request_id);
  return trailers;
}

export function statusOf({ kind, message }: ProtocolError, record?: AccessRecord): StatusObject {
  return {
    code: CODES[kind],
    details: shorten(message, MAX_DETAILS).toWellFormed(),
    metadata: trailersOf(record) ?? new Metadata(),
  };
}
