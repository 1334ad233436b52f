import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import { addressOf, cannotListen, type Listener, OpenRequests } from '../core/listener.js';
import type { Settings, Tls } from '../settings/options.js';
import type { HttpTransport } from './transport.js';

/** Longer than load balancers keep an idle connection, so that they never reuse one that the server is closing. */
const KEEP_ALIVE_MS = 620_000;

export async function listenForHttp(
  transport: HttpTransport,
  settings: Settings,
  host: string,
  port: number,
  tls: Tls | undefined,
): Promise<Listener> {
  const open = new OpenRequests();
  const handle = (request: IncomingMessage, response: ServerResponse) => {
    open.begin();
    transport.handle(request, response.on('close', open.end));
  };
  const options = { keepAliveTimeout: KEEP_ALIVE_MS };
  const server = tls
    ? createSecureServer({ ...options, ...tls, requestCert: Boolean(tls.ca) }, handle)
    : createServer(options, handle);
  server.on('checkContinue', (request, response) => {
    if (!(Number(request.headers['content-length']) > settings.maxBodyBytes)) response.writeContinue();
    handle(request, response);
  });
  // Sockets are tracked here because `closeAllConnections` misses those that are still in the TLS handshake.
  const sockets = new Set<Socket>();
  server.on('connection', (socket: Socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));
  try {
    await once(server.listen({ port, host, backlog: 4096 }), 'listening');
  } catch (cause) {
    throw cannotListen(host, port, cause);
  }
  server.on('error', (error) => settings.log(`The server cannot accept a connection. ${error.message}`));
  const bound = server.address() as AddressInfo;
  if (/^(127\.|::1$|::ffff:127\.)/.test(bound.address)) transport.allowedHosts ??= [];
  const forceClose = () => {
    for (const socket of sockets) socket.destroy();
  };
  return {
    host: bound.address,
    address: addressOf(bound.address, bound.port),
    async drain() {
      // `close` ends only the connections that are idle when it is called, so keep closing those that become idle.
      const sweep = setInterval(() => server.closeIdleConnections(), 100);
      await open.settle(new Promise((resolve) => server.close(resolve)));
      clearInterval(sweep);
      forceClose();
    },
    forceClose,
  };
}
