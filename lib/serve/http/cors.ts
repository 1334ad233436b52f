import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import type { Reply } from './reply.js';

/** A page needs Inference-Header-Content-Length to find the binary tensors in a response. */
const EXPOSED = 'Inference-Header-Content-Length, Retry-After, X-Request-Id';

/** Answers a CORS preflight, which never carries a token. Undefined for any other request. */
export function preflightReply({ method, headers }: IncomingMessage): Reply | undefined {
  if (method !== 'OPTIONS' || !headers.origin || !headers['access-control-request-method']) return undefined;
  const allowed = {
    'Access-Control-Allow-Methods': 'GET, POST',
    'Access-Control-Allow-Headers': headers['access-control-request-headers']?.match(/[\w-]+/g)?.join(', ') ?? '',
    'Access-Control-Max-Age': 600,
  };
  return { status: 204, headers: allowed, body: '' };
}

export function addCorsHeaders(
  origins: readonly string[],
  request: IncomingMessage,
  headers: OutgoingHttpHeaders,
): void {
  const allowed = origins.find((each) => each === '*' || each === request.headers.origin);
  headers.Vary = 'Origin';
  if (allowed === undefined) return;
  headers['Access-Control-Allow-Origin'] = allowed;
  headers['Access-Control-Expose-Headers'] = EXPOSED;
}
