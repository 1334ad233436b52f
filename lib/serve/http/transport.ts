import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { inspect } from 'node:util';
import { TorchError } from '../../support/errors.js';
import { isPlainObject } from '../../support/objects.js';
import { infer } from '../core/infer.js';
import type { InferenceService } from '../core/service.js';
import { invalid, ProtocolError, quote, toProtocolError } from '../protocol/errors.js';
import { BodyReader, type Claim, clientLeft } from './body.js';
import { decodeRequest, requestFromDocument } from './decode-request.js';
import { encodeResponse } from './encode-response.js';
import { readJson } from './read-json.js';
import { errorReply, inferReply, jsonReply, type Reply } from './reply.js';
import { decodeName, matchRoute, type Operation, type Route, UNKNOWN_ROUTE } from './routes.js';

const OPEN_TO_ALL: readonly Operation[] = ['live', 'ready', 'modelReady'];

/** One request on its way. */
interface Exchange extends Claim {
  readonly request: IncomingMessage & { body?: unknown };
  readonly route: Route;
}

/** Carries the service's operations over HTTP. */
export class HttpTransport {
  readonly #service: InferenceService;
  readonly #bodies: BodyReader;
  /** One signal for each connection: making one for each request would take a tenth of its time. */
  readonly #signals = new WeakMap<Socket, AbortSignal>();

  constructor(service: InferenceService) {
    const { maxBodyBytes, maxPendingBytes } = service.settings;
    this.#service = service;
    this.#bodies = new BodyReader(maxBodyBytes, maxPendingBytes);
  }

  /** With `next`, URLs that are not the protocol's go on to it. */
  readonly handle = (request: IncomingMessage, response: ServerResponse, next?: () => void): void => {
    const route = matchRoute(request.url ?? '');
    if (!route && next) next();
    else void this.#respond({ request, route: route ?? UNKNOWN_ROUTE, bytes: 0 }, response);
  };

  async #respond(exchange: Exchange, response: ServerResponse): Promise<void> {
    let reply: Reply;
    try {
      this.#admit(exchange);
      reply = await (exchange.route.operation === 'infer' ? this.#infer(exchange) : this.#answer(exchange));
    } catch (thrown) {
      const error = toProtocolError(thrown);
      if (error.kind === 'internal')
        this.#service.settings.log(`${quote(`${exchange.request.url}`)} failed: ${detailsOf(thrown)}`);
      reply = errorReply(error, exchange.route.method);
    }
    this.#bodies.release(exchange);
    const { status, headers, body } = reply;
    // The application's own middleware, such as a timeout, may have answered meanwhile.
    if (response.headersSent) return;
    headers['Content-Length'] = Buffer.byteLength(body);
    if (this.#service.isDraining) headers.Connection = 'close';
    response.writeHead(status, headers).end(body);
  }

  #admit({ request, route }: Exchange): void {
    const fits = !route.method || route.method === (request.method === 'HEAD' ? 'GET' : request.method);
    // The infer path checks the token itself.
    const isChecked = OPEN_TO_ALL.includes(route.operation) || (fits && route.operation === 'infer');
    if (!isChecked) this.#service.token.assert(request.headers.authorization);
    if (!fits) throw new ProtocolError('wrong-method', `This route takes ${route.method}.`);
  }

  #infer(exchange: Exchange): Promise<Reply> {
    const { request, route } = exchange;
    const { settings } = this.#service;
    return infer(this.#service, {
      get model() {
        return decodeName(route.model);
      },
      version: route.version,
      authorization: request.headers.authorization,
      read: async () => {
        const jsonLength = jsonLengthOf(request);
        const body = await this.#body(exchange);
        return Buffer.isBuffer(body) ? decodeRequest(body, jsonLength, settings) : requestFromDocument(body, settings);
      },
      signal: () => this.#signalOf(request.socket),
      reply: (decoded, answer) => inferReply(encodeResponse(decoded, answer), request.headers['accept-encoding']),
    });
  }

  async #answer(exchange: Exchange): Promise<Reply> {
    const service = this.#service;
    const { operation, model, version } = exchange.route;
    const name = decodeName(model);
    switch (operation) {
      case 'live':
        service.assertLive();
        return jsonReply({ live: true });
      case 'ready':
        service.assertReady();
        return jsonReply({ ready: true });
      case 'modelReady':
        return this.#modelReady(exchange, name);
      case 'server':
        return jsonReply(service.serverMetadata());
      case 'metadata': {
        const asksForAll = name === 'stats' && version === undefined && !service.registry.entries.has(name);
        return jsonReply(
          asksForAll ? service.modelStatistics(undefined, undefined) : service.modelMetadata(name, version),
        );
      }
      case 'config':
        return jsonReply(service.modelConfig(name, version));
      case 'stats':
        return jsonReply(service.modelStatistics(name, version));
      case 'index':
        return jsonReply(await service.repositoryIndex((await this.#fields(exchange)).ready === true));
      case 'load':
      case 'unload':
        await service.control(operation, name, Object.keys((await this.#fields(exchange)).parameters ?? {}));
        return jsonReply({});
      case 'metrics':
        return {
          status: 200,
          headers: { 'Content-Type': service.metrics.contentType },
          body: await service.metrics.text(),
        };
      case 'unsupported':
        throw new ProtocolError('unsupported', 'Shared memory, tracing, logging and generation are not supported.');
      default:
        throw new ProtocolError('not-found', 'There is no such route. Inference is POST /v2/models/NAME/infer.');
    }
  }

  /** The route needs no token, so the reason goes only to those who have one. */
  #modelReady({ request, route }: Exchange, name: string): Reply {
    try {
      this.#service.assertModelReady(name, route.version);
    } catch (thrown) {
      throw this.#service.token.trusts(request.headers.authorization)
        ? thrown
        : new ProtocolError(toProtocolError(thrown).kind, 'Not ready.');
    }
    return jsonReply({ name, ready: true });
  }

  /** The body's bytes, or the JSON that a framework has already made of them. */
  #body(exchange: Exchange): Promise<Buffer> | object {
    const { request } = exchange;
    if (!request.readableEnded) return this.#bodies.read(request, exchange);
    const { body } = request;
    if (typeof body === 'string') return Buffer.from(body);
    if (Buffer.isBuffer(body) || (body && request.headers['content-type']?.includes('json'))) return body;
    throw new ProtocolError('internal', 'The body was already read. Mount this handler before any body parser.');
  }

  async #fields(exchange: Exchange): Promise<Record<string, unknown>> {
    const body = await this.#body(exchange);
    if (Buffer.isBuffer(body) && body.length === 0) return {};
    const document = Buffer.isBuffer(body) ? readJson(body, this.#service.settings.maxValues) : body;
    if (!isPlainObject(document)) throw invalid('The body must be empty or a JSON object.');
    return document;
  }

  #signalOf(socket: Socket): AbortSignal {
    if (socket.destroyed) throw clientLeft();
    let signal = this.#signals.get(socket);
    if (signal) return signal;
    const controller = new AbortController();
    signal = controller.signal;
    socket.once('close', () => controller.abort(clientLeft()));
    this.#signals.set(socket, signal);
    return signal;
  }
}

function jsonLengthOf({ headers }: IncomingMessage): number | undefined {
  const length = headers['inference-header-content-length'];
  if (length === undefined) return undefined;
  if (/^\d+$/.test(`${length}`) && Number(length) > 0) return Number(length);
  throw invalid(`Inference-Header-Content-Length must be the size of the JSON in bytes, and is ${quote(`${length}`)}.`);
}

function detailsOf(thrown: unknown): string {
  if (thrown instanceof ProtocolError) return thrown.message;
  return thrown instanceof TorchError ? [thrown.message, thrown.scriptTrace ?? []].flat().join('\n') : inspect(thrown);
}
