import type { IncomingMessage, ServerResponse } from 'node:http';
import { readOptions } from '../values/input/options.js';
import { type Drainable, type Listener, shutDown } from './core/listener.js';
import { metricsText } from './core/metrics.js';
import { InferenceService } from './core/service.js';
import { isInFastifyHook, mountInFastify } from './http/fastify.js';
import { listenForHttp } from './http/listen.js';
import { HttpTransport } from './http/transport.js';
import { ProtocolError } from './protocol/errors.js';
import {
  HANDLER_CHECKS,
  type HandlerOptions,
  type ModelPaths,
  readPaths,
  SERVE_CHECKS,
  type ServeOptions,
  withDefaults,
} from './settings/options.js';

export type {
  AccessLogEntry,
  HandlerOptions,
  ModelPath,
  ModelPaths,
  ServeOptions,
  TlsOptions,
} from './settings/options.js';

interface Controls extends AsyncDisposable {
  /** Loads what has changed on disk. No request is dropped, and a version that fails to load replaces nothing. */
  reload(): Promise<void>;
  /** Lets accepted requests finish, for at most `drainMs`, and frees the models. */
  close(): Promise<void>;
}

/** A request listener for node:http. Given `next`, it is middleware, and passes on the URLs that are not its own. */
export interface InferenceHandler extends Controls {
  (request: IncomingMessage, response: ServerResponse, next?: () => void): void;
  /** A plugin for Fastify's `register`. Its routes answer after the app's hooks, such as those that authenticate. */
  readonly fastify: (app: object) => Promise<void>;
  /** The models' metrics in Prometheus's text format, to add to your own. Those of the process are left out. */
  metrics(): Promise<string>;
}

export interface InferenceServer extends Controls {
  /** As in `http://127.0.0.1:8000`. */
  readonly url: string;
  /** As in `127.0.0.1:8001`, where `grpcPort` was given. */
  readonly grpcAddress?: string;
}

const HOOK_WARNING =
  "The handler is called from a Fastify hook, so it answers before the app's later hooks, those that authenticate included. " +
  'Use app.register(handler.fastify).';

/** Loads the models, then runs `open`. If either fails, everything is shut down. */
async function start(
  service: InferenceService,
  drainables: Drainable[],
  open?: () => Promise<void>,
): Promise<Controls> {
  let closing: Promise<void> | undefined;
  const close = () => {
    closing ??= shutDown(service, drainables);
    return closing;
  };
  try {
    await service.start();
    await open?.();
  } catch (error) {
    await close();
    throw error;
  }
  return { reload: () => service.registry.refresh(), close, [Symbol.asyncDispose]: close };
}

/** Loads model files or Triton repositories, and answers their routes in your own server. */
export async function createHandler(paths: ModelPaths, options?: HandlerOptions): Promise<InferenceHandler> {
  const settings = withDefaults(readOptions('options', options, HANDLER_CHECKS));
  const service = new InferenceService(readPaths(paths, settings), settings);
  const transport = new HttpTransport(service);
  const forceClose = () => transport.abandon(new ProtocolError('unavailable', 'The server is closed.'));
  const controls = await start(service, [{ drain: async () => {}, forceClose }]);
  let isFirst = true;
  const handle = (request: IncomingMessage, response: ServerResponse, next?: () => void) => {
    if (isFirst && isInFastifyHook()) settings.log(HOOK_WARNING);
    isFirst = false;
    transport.handle(request, response, next);
  };
  return Object.assign(handle, controls, {
    fastify: async (app: object) => mountInFastify(app, transport, settings),
    metrics: () => metricsText(service.registry, false),
  });
}

/** Like `createHandler`, with its own server. It listens during loading, for probes, and resolves when ready. */
export async function serve(paths: ModelPaths, options?: ServeOptions): Promise<InferenceServer> {
  const { port = 8000, host = '127.0.0.1', grpcPort, tls, ...rest } = readOptions('options', options, SERVE_CHECKS);
  const settings = withDefaults(rest);
  const service = new InferenceService(readPaths(paths, settings), settings);
  const http = await listenForHttp(new HttpTransport(service), settings, host, port, tls);
  const listeners: Listener[] = [http];
  // The gRPC port opens only after loading: a proxy retries on another replica for a closed port, but not UNAVAILABLE.
  const controls = await start(service, listeners, async () => {
    if (grpcPort === undefined) return;
    // grpc-js is slow to load, so it is required only when gRPC is on.
    const { listenForGrpc } = require('./grpc/listen.js') as typeof import('./grpc/listen.js');
    listeners.push(await listenForGrpc(service, http.host, grpcPort, tls));
  });
  const grpcAddress = listeners[1]?.address;
  return { url: `${tls ? 'https' : 'http'}://${http.address}`, ...(grpcAddress && { grpcAddress }), ...controls };
}
