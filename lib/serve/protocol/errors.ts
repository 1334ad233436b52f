import { inspect } from 'node:util';
import { TorchError, type TorchErrorCode } from '../../support/errors.js';
import { shorten } from '../../support/text.js';

/** Why a request failed, in terms that each transport turns into its own status. */
export type FailureKind =
  | 'invalid'
  | 'unauthenticated'
  | 'forbidden'
  | 'not-found'
  | 'wrong-method'
  | 'too-large'
  | 'unknown-encoding'
  | 'cancelled'
  | 'internal'
  | 'unsupported'
  | 'unavailable'
  | 'timed-out';

/** A failure whose message is fit for the client. */
export class ProtocolError extends Error {
  constructor(
    readonly kind: FailureKind,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** A text has more tokens than the model reads. OpenAI's clients tell this failure by a code of its own. */
export class TooLongRefusal extends ProtocolError {
  constructor(message: string) {
    super('invalid', message);
  }
}

export const clientLeft = () => new ProtocolError('cancelled', 'The client closed the connection.');

export const stalled = (stallMs: number) =>
  new ProtocolError('cancelled', `The client sent nothing for ${stallMs} ms in the middle of its request.`);

export function invalid(message: string): ProtocolError {
  return new ProtocolError('invalid', message);
}

/** Quotes and shortens a client's text for use in a message. */
export function quote(text: string): string {
  return JSON.stringify(shorten(text, 100));
}

export function badInput(name: string, problem: string, kind: FailureKind = 'invalid'): ProtocolError {
  return new ProtocolError(kind, `Input ${quote(name)}: ${problem}`);
}

const KIND_OF_CODE: Partial<Record<TorchErrorCode, FailureKind>> = {
  ERR_TORCH_ARGUMENT: 'invalid',
  ERR_TORCH_QUEUE_FULL: 'unavailable',
  ERR_TORCH_DISPOSED: 'unavailable',
  ERR_TORCH_DEVICE_LOST: 'unavailable',
};

export function toProtocolError(thrown: unknown): ProtocolError {
  if (thrown instanceof ProtocolError) return thrown;
  if (!(thrown instanceof TorchError))
    return new ProtocolError('internal', 'The server failed. Its log has the cause.');
  return new ProtocolError(KIND_OF_CODE[thrown.code] ?? 'internal', withoutPaths(thrown.message));
}

/** Describes a failure for the log. The text may hold paths and stack traces, so clients must not get it. */
export function detailsOf(thrown: unknown): string {
  if (thrown instanceof ProtocolError) {
    return thrown.cause === undefined ? thrown.message : `${thrown.message}\n${detailsOf(thrown.cause)}`;
  }
  if (thrown instanceof TorchError) return [thrown.message, thrown.scriptTrace ?? []].flat().join('\n');
  return typeof thrown === 'string' ? thrown : inspect(thrown);
}

const QUOTED_PATH = /(["'])(?:[A-Za-z]:\\|\/)[^"'\n]+\1/g;
const ROOTED_PATH = /(?<![\w)\]/.])(?:[A-Za-z]:\\|(?:\.{1,2}|~)?\/)[^\s"',:;()]+/g;
const RELATIVE_FILE = /(?<![\w./\\-])[\w.-]+[/\\][\w./\\-]*\.(?:py|cpp|cc|cu|h|so|pt2?)\b/g;

/** Hides file paths: those that are `known`, which may hold spaces, and whatever else looks like one. */
export function withoutPaths(message: string, known: readonly string[] = []): string {
  return known
    .reduce((text, path) => text.replaceAll(path, '/_'), message.slice(0, 4000))
    .replace(QUOTED_PATH, '<path>')
    .replace(ROOTED_PATH, '<path>')
    .replace(RELATIVE_FILE, '<path>');
}

/** The HTTP status of each kind of failure. Metrics and the access log use these for gRPC too. */
export const STATUS: Record<FailureKind, number> = {
  invalid: 400,
  unauthenticated: 401,
  forbidden: 403,
  'not-found': 404,
  'wrong-method': 405,
  'too-large': 413,
  'unknown-encoding': 415,
  cancelled: 499,
  internal: 500,
  unsupported: 501,
  unavailable: 503,
  'timed-out': 504,
};
