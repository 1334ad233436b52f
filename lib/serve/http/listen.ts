import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import { addressOf, cannotListen, type Listener, OpenRequests } from '../core/listener.js';
import type { Settings, Tls } from '../settings/options.js';
import type { HttpTransport } from './transport.js';

/** Longer than load balancers keep an idle connection, so that it is they who close it. */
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
  // The server's own list lacks those that have not finished their TLS handshake.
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
  const cut = () => {
    for (const socket of sockets) socket.destroy();
  };
  return {
    host: bound.address,
    address: addressOf(bound.address, bound.port),
    async drain() {
      // A connection that was still sending an earlier answer goes idle only later.
      const sweep = setInterval(() => server.closeIdleConnections(), 100);
      await open.settle(new Promise((resolve) => server.close(resolve)));
      clearInterval(sweep);
      cut();
    },
    cut,
  };
}
