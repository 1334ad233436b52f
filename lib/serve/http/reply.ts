import type { OutgoingHttpHeaders } from 'node:http';
import { promisify } from 'node:util';
import { deflate, gzip } from 'node:zlib';
import type { ProtocolError } from '../protocol/errors.js';
import { STATUS } from '../protocol/errors.js';
import type { EncodedResponse } from './encode-response.js';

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

export function errorReply({ kind, message }: ProtocolError, allowed: string | undefined): Reply {
  return jsonReply({ error: message }, STATUS[kind], {
    ...(kind === 'unauthenticated' && { 'WWW-Authenticate': 'Bearer' }),
    ...(kind === 'wrong-method' && { Allow: allowed }),
    ...(kind === 'unavailable' && { 'Retry-After': 1 }),
  });
}

export function inferReply({ json, blocks }: EncodedResponse, accepted: string | undefined): Reply | Promise<Reply> {
  const headers: OutgoingHttpHeaders = { 'Content-Type': blocks ? 'application/octet-stream' : 'application/json' };
  if (blocks) headers['Inference-Header-Content-Length'] = Buffer.byteLength(json);
  const body = blocks ? Buffer.concat([typeof json === 'string' ? Buffer.from(json) : json, ...blocks]) : json;
  const isOnlyChoice = accepted !== undefined && !accepted.includes(',');
  const encoding = accepted && (isOnlyChoice || body.length >= WORTH_COMPRESSING) && preferredEncoding(accepted);
  if (!encoding) return { status: 200, headers, body };
  headers['Content-Encoding'] = encoding;
  return COMPRESSORS[encoding](body, { level: 1 }).then((packed) => ({ status: 200, headers, body: packed }));
}

function preferredEncoding(accepted: string): keyof typeof COMPRESSORS | undefined {
  const [best] = accepted
    .toLowerCase()
    .split(',')
    .map((entry) => entry.split(';').map((part) => part.trim()))
    .map(([name, weight]) => ({ name, weight: weight?.startsWith('q=') ? Number(weight.slice(2)) : 1 }))
    .filter(({ name, weight }) => weight > 0 && (name === 'gzip' || name === 'deflate' || name === 'identity'))
    .sort((a, b) => b.weight - a.weight);
  return best?.name === 'gzip' || best?.name === 'deflate' ? best.name : undefined;
}
