// A web page can make its visitor's browser send requests to any address, this machine's included.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { isIP } from 'node:net';
import { ProtocolError, quote } from '../protocol/errors.js';

/** Refuses cross-origin requests that are not allowed. Only browsers send `Origin`, so other clients pass. */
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
 * Guards against DNS rebinding: a domain's owner can point it at this machine, and its pages then count as same-origin.
 * That cannot be done with an IP address, `localhost`, or a name without a dot, such as nginx's upstream.
 */
export function assertHost({ headers: { host = '' } }: IncomingMessage, allowed: readonly string[]): void {
  const name = host.toLowerCase().replace(/:\d*$/, '');
  const isUnowned = !name.includes('.') || /(^|\.)localhost\.?$/.test(name) || isIP(name.replace(/^\[|]$/g, '')) > 0;
  if (isUnowned || allowed.some((each) => each === '*' || each.toLowerCase() === name)) return;
  const message = `This server is not ${quote(name)}. The option allowedHosts (--allowed-host) allows a name.`;
  throw new ProtocolError('forbidden', message);
}
