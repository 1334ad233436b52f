import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import { promisify } from 'node:util';
import { deflate, gzip } from 'node:zlib';
import Negotiator from 'negotiator';
import { openAiError } from '../openai/errors.js';
import { type ProtocolError, STATUS } from '../protocol/errors.js';
import type { EncodedResponse } from './encode-response.js';
import type { Route } from './routes.js';

export interface Reply {
  readonly status: number;
  readonly headers: OutgoingHttpHeaders;
  readonly body: string | Uint8Array;
}

const COMPRESSORS = { gzip: promisify(gzip), deflate: promisify(deflate) };

/** Most HTTP clients accept gzip by default, and below this size compression costs more than it saves. */
const WORTH_COMPRESSING = 1024;

export function jsonReply(value: unknown, status = 200, headers: OutgoingHttpHeaders = {}): Reply {
  return { status, headers: { ...headers, 'Content-Type': 'application/json' }, body: JSON.stringify(value) };
}

export function errorReply(error: ProtocolError, { method, operation, isOpenAi }: Route): Reply {
  const { kind, message } = error;
  return jsonReply(isOpenAi ? openAiError(error, operation !== 'unknown') : { error: message }, STATUS[kind], {
    ...(kind === 'unauthenticated' && { 'WWW-Authenticate': 'Bearer' }),
    ...(kind === 'wrong-method' && { Allow: method }),
    ...(kind === 'unavailable' && { 'Retry-After': 1 }),
  });
}

export function inferReply({ json, blocks }: EncodedResponse, request: IncomingMessage): Reply | Promise<Reply> {
  const headers: OutgoingHttpHeaders = { 'Content-Type': blocks ? 'application/octet-stream' : 'application/json' };
  if (blocks) headers['Inference-Header-Content-Length'] = Buffer.byteLength(json);
  const body = blocks ? Buffer.concat([typeof json === 'string' ? Buffer.from(json) : json, ...blocks]) : json;
  const accepted = request.headers['accept-encoding'];
  // A client that names a single encoding has asked for it on purpose, and gets it at any size.
  const mayCompress = accepted && (!accepted.includes(',') || body.length >= WORTH_COMPRESSING);
  const encoding = mayCompress && new Negotiator(request).encoding(['gzip', 'deflate', 'identity']);
  if (encoding !== 'gzip' && encoding !== 'deflate') return { status: 200, headers, body };
  headers['Content-Encoding'] = encoding;
  return COMPRESSORS[encoding](body, { level: 1 }).then((packed) => ({ status: 200, headers, body: packed }));
}
