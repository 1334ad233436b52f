import { type FailureKind, type ProtocolError, TooLongRefusal } from '../protocol/errors.js';

const TYPES: Partial<Record<FailureKind, string>> = {
  internal: 'server_error',
  unavailable: 'server_error',
  'timed-out': 'server_error',
};

/** The place that a refusal begins with, as in `messages[0].role: ...`. */
const PARAM = /^"?([\w.[\]-]+)"?: /;

/** Programs branch on these codes, for example to shorten a chat and try again. */
function codeOf(error: ProtocolError, isKnownRoute: boolean): string | null {
  if (error.kind === 'unauthenticated') return 'invalid_api_key';
  if (error.kind === 'not-found' && isKnownRoute) return 'model_not_found';
  return error instanceof TooLongRefusal ? 'context_length_exceeded' : null;
}

export function openAiError(error: ProtocolError, isKnownRoute: boolean) {
  const { kind, message } = error;
  const param = (kind === 'invalid' && PARAM.exec(message)?.[1]) || null;
  return { error: { message, type: TYPES[kind] ?? 'invalid_request_error', param, code: codeOf(error, isKnownRoute) } };
}
