import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { TorchError } from '../support/errors.js';
import { messageOf } from '../support/text.js';
import { readOptions } from '../values/input/options.js';
import { InferenceService } from './core/service.js';
import { HttpTransport } from './http/transport.js';
import {
  HANDLER_CHECKS,
  type HandlerOptions,
  type ModelPaths,
  readPaths,
  SERVE_CHECKS,
  type ServeOptions,
  withDefaults,
} from './settings/options.js';

export type { HandlerOptions, ModelPath, ModelPaths, ServeOptions } from './settings/options.js';

interface Controls extends AsyncDisposable {
  /** Loads what has changed on disk. No request is dropped, and a version that fails to load replaces nothing. */
  reload(): Promise<void>;
  /** Lets accepted requests finish, and frees the models. */
  close(): Promise<void>;
}

/** A request listener for node:http. Given `next`, it is middleware, and passes on the URLs that are not its own. */
export interface InferenceHandler extends Controls {
  (request: IncomingMessage, response: ServerResponse, next?: () => void): void;
}

export interface InferenceServer extends Controls {
  /** As in `http://127.0.0.1:8000`. */
  readonly url: string;
}

/** Longer than load balancers keep an idle connection, so that it is they who close it. */
const KEEP_ALIVE_MS = 620_000;

function controlsOf(service: InferenceService, close: () => Promise<void>): Controls {
  return { reload: () => service.registry.refresh(), close, [Symbol.asyncDispose]: close };
}

/** Loads model files or Triton repositories, and answers the Open Inference Protocol for them in your own server. */
export async function createHandler(paths: ModelPaths, options?: HandlerOptions): Promise<InferenceHandler> {
  const settings = withDefaults(readOptions('options', options, HANDLER_CHECKS));
  const service = new InferenceService(readPaths(paths, settings), settings);
  await service.start();
  return Object.assign(
    new HttpTransport(service).handle,
    controlsOf(service, () => service.close()),
  );
}

/** The same in a server of its own. It listens at once, so that it is live while it loads, and resolves when ready. */
export async function serve(paths: ModelPaths, options?: ServeOptions): Promise<InferenceServer> {
  const { port = 8000, host = '127.0.0.1', drainMs = 25_000, ...rest } = readOptions('options', options, SERVE_CHECKS);
  const settings = withDefaults(rest);
  const service = new InferenceService(readPaths(paths, settings), settings);
  const { handle } = new HttpTransport(service);
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, handle);
  server.on('checkContinue', (request, response) => {
    if (!(Number(request.headers['content-length']) > settings.maxBodyBytes)) response.writeContinue();
    handle(request, response);
  });
  const url = await listen(server, port, host);
  server.on('error', (error) => settings.log(`The server cannot accept a connection. ${error.message}`));

  let closing: Promise<void> | undefined;
  const close = () => {
    closing ??= drain(server, service, drainMs);
    return closing;
  };
  try {
    await service.start();
  } catch (error) {
    await close();
    throw error;
  }
  return { url, ...controlsOf(service, close) };
}

async function listen(server: Server, port: number, host: string): Promise<string> {
  try {
    await once(server.listen({ port, host, backlog: 4096 }), 'listening');
  } catch (cause) {
    const message = `Cannot listen on ${host}, port ${port}. Choose another host or port. (${messageOf(cause)})`;
    throw new TorchError('ERR_TORCH_ARGUMENT', message, { cause });
  }
  const bound = server.address() as AddressInfo;
  return `http://${bound.family === 'IPv6' ? `[${bound.address}]` : bound.address}:${bound.port}`;
}

async function drain(server: Server, service: InferenceService, drainMs: number): Promise<void> {
  service.drain();
  const deadline = setTimeout(() => server.closeAllConnections(), drainMs);
  // A connection that was still sending an earlier answer goes idle only later.
  const sweep = setInterval(() => server.closeIdleConnections(), 100);
  await new Promise((resolve) => server.close(resolve));
  clearTimeout(deadline);
  clearInterval(sweep);
  await service.close();
}
