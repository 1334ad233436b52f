// A web page can make its visitor's browser send requests to any address, this machine's included.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { isIP } from 'node:net';
import { ProtocolError, quote } from '../protocol/errors.js';

/** Browsers say in `Origin` whose page a request comes from. Other clients send none. */
export function assertOrigin(
  { headers }: IncomingMessage,
  response: ServerResponse,
  cors: readonly string[] = [],
): void {
  const { origin, host } = headers;
  if (origin === undefined || origin.split('://')[1] === host || headers['sec-fetch-site'] === 'same-origin') return;
  // An app that has mounted the handler may have allowed the origin itself.
  const allowed = [...cors, response.getHeader('access-control-allow-origin')];
  if (allowed.includes(origin) || allowed.includes('*')) return;
  const message = `Pages of ${quote(origin)} may not call this server. The option cors (--cors) allows an origin.`;
  throw new ProtocolError('forbidden', message);
}

/**
 * Whoever owns a domain can point it at this machine, and its pages then count as the server's own. Nobody owns an IP
 * address, `localhost`, or a name without a dot, such as the one that nginx has for its upstream.
 */
export function assertHost({ headers: { host = '' } }: IncomingMessage, allowed: readonly string[]): void {
  const name = host.toLowerCase().replace(/:\d*$/, '');
  const isUnowned = !name.includes('.') || /(^|\.)localhost\.?$/.test(name) || isIP(name.replace(/^\[|]$/g, '')) > 0;
  if (isUnowned || allowed.some((each) => each === '*' || each.toLowerCase() === name)) return;
  const message = `This server is not ${quote(name)}. The option allowedHosts (--allowed-host) allows a name.`;
  throw new ProtocolError('forbidden', message);
}
