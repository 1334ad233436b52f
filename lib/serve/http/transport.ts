import { once } from 'node:events';
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { onAbort, untilAborted } from '../../support/abort.js';
import { isPlainObject } from '../../support/objects.js';
import { anyText } from '../../values/input/options.js';
import { type AccessRecord, REQUEST_ID } from '../core/access-log.js';
import { type InferExchange, infer } from '../core/infer.js';
import { METRICS_TYPE, metricsText } from '../core/metrics.js';
import type { Reservation } from '../core/pending-bytes.js';
import { PIECE_BYTES, sendInPieces } from '../core/send.js';
import type { InferenceService } from '../core/service.js';
import type { Endpoint } from '../openai/endpoint.js';
import { required } from '../openai/fields.js';
import { describeModel, listModels } from '../openai/models.js';
import { clientLeft, invalid, ProtocolError, quote, toProtocolError } from '../protocol/errors.js';
import { MAX_FIELDS_BYTES } from '../protocol/limits.js';
import { type Fields, mistyped } from '../protocol/read-request.js';
import { BodyReader } from './body.js';
import { decodeFieldsBody, decodeInferBody, encodeInferBody } from './codec.js';
import { addCorsHeaders, preflightReply } from './cors.js';
import { requestFromDocument } from './decode-request.js';
import { EVENT_HEADERS, eventOf, generateJson, readGenerateRequest } from './generate.js';
import { type Codec, openAiCodec } from './openai.js';
import { assertHost, assertOrigin } from './origins.js';
import { readJson } from './read-json.js';
import { errorReply, inferReply, jsonReply, type Reply } from './reply.js';
import { decodeName, matchRoute, OPENAI_PATHS, type Operation, type Route, unknownRoute } from './routes.js';

const OPEN_TO_ALL: readonly Operation[] = ['live', 'ready', 'modelReady'];
const RUN_A_MODEL: readonly Operation[] = ['infer', 'generate', 'generateStream'];

/** One HTTP request in flight. */
interface Exchange extends Reservation {
  readonly request: IncomingMessage & { body?: unknown };
  readonly response: ServerResponse;
  readonly route: Route;
  readonly record: AccessRecord | undefined;
  /** Server-sent events have been written, so the status and headers are already sent. */
  isStreaming: boolean;
}

/** Carries the service's operations over HTTP. */
export class HttpTransport {
  /** The domain names that requests may be addressed to. Undefined allows any. */
  allowedHosts: readonly string[] | undefined;
  readonly #service: InferenceService;
  readonly #bodies: BodyReader;
  /** One signal for each connection: making one for each request would take a tenth of its time. */
  readonly #connections = new Map<Socket, AbortController>();

  constructor(service: InferenceService) {
    this.#service = service;
    this.#bodies = new BodyReader(service.settings.maxBodyBytes, service.pendingBytes, service.settings.stallMs);
    this.allowedHosts = service.settings.allowedHosts;
  }

  /** Passes URLs outside the protocol to `next`, if it is given. `url` overrides the request's own URL. */
  handle(request: IncomingMessage, response: ServerResponse, next?: () => void, url = request.url ?? ''): void {
    const { accessLog, settings } = this.#service;
    const route = matchRoute(url, settings.metricsPath ?? '/metrics', settings.openai ?? true);
    if (!route && next) {
      next();
      return;
    }
    const record = accessLog?.begin(
      'http',
      `${request.method}`,
      request.headers[REQUEST_ID],
      request.socket.remoteAddress,
    );
    // A query may hold secrets.
    if (record) record.path = request.url?.split('?')[0];
    void this.#respond({ request, response, route: route ?? unknownRoute(url), record, bytes: 0, isStreaming: false });
  }

  /** Abandons the requests in flight, and aborts their calls. */
  abandon(reason: ProtocolError): void {
    for (const controller of this.#connections.values()) controller.abort(reason);
  }

  async #respond(exchange: Exchange): Promise<void> {
    const service = this.#service;
    const { request, response, route, record } = exchange;
    const { cors } = service.settings;
    let reply = cors && preflightReply(request);
    try {
      if (!reply) this.#admit(exchange);
      reply ??= await (route.operation === 'infer' ? this.#infer(exchange) : this.#answer(exchange));
    } catch (thrown) {
      reply = errorReply(service.explain(thrown, `${request.url}`, record), route);
    }
    if (exchange.isStreaming) return this.#endEvents(exchange, reply);
    service.pendingBytes.release(exchange);
    const refusal = reply.body.length > PIECE_BYTES && service.pendingBytes.add(exchange, reply.body.length);
    if (refusal) reply = errorReply(refusal, route);
    const { status, headers, body } = reply;
    if (record) service.accessLog?.end(record, status);
    // The application's own middleware, such as a timeout, may have answered meanwhile.
    if (!response.headersSent) {
      if (status !== 204) headers['Content-Length'] = Buffer.byteLength(body);
      this.#writeHead(exchange, status, headers);
      if (body.length > PIECE_BYTES)
        await this.#sendLarge(exchange, typeof body === 'string' ? Buffer.from(body) : body);
      else response.end(body);
    }
    service.pendingBytes.release(exchange);
  }

  /** Events that the client has not taken stay in memory, so they count towards `maxPendingBytes`. */
  #sendEvents(exchange: Exchange, events: string): void {
    const { response } = exchange;
    if (!response.headersSent) {
      this.#writeHead(exchange, 200, { ...EVENT_HEADERS });
      exchange.isStreaming = true;
    }
    if (!exchange.isStreaming || response.writableEnded || response.write(events)) return;
    const refusal = this.#service.pendingBytes.add(exchange, events.length);
    if (refusal) throw refusal;
  }

  /** The status has been sent already, so a failure becomes the last event. */
  async #endEvents(exchange: Exchange, { status, body }: Reply): Promise<void> {
    if (exchange.record) this.#service.accessLog?.end(exchange.record, status);
    await this.#sendLarge(exchange, Buffer.from(status === 200 ? body : eventOf(String(body))));
    this.#service.pendingBytes.release(exchange);
  }

  async #sendLarge({ request: { socket }, response }: Exchange, body: Uint8Array): Promise<void> {
    // The answer to a pipelined request has no socket until the answers before it have been sent.
    if (!response.socket && !socket.destroyed) {
      await untilAborted(once(response, 'socket'), this.#signalOf(socket)).catch(() => {});
    }
    if (!socket.destroyed) await sendInPieces(response, body, this.#service.settings.stallMs);
    response.end();
  }

  #writeHead({ request, response, record }: Exchange, status: number, headers: OutgoingHttpHeaders): ServerResponse {
    const { settings, isDraining } = this.#service;
    if (record) headers[REQUEST_ID] = record.request_id;
    if (settings.cors) addCorsHeaders(settings.cors, request, headers);
    if (isDraining) headers.Connection = 'close';
    return response.writeHead(status, headers);
  }

  #admit({ request, response, route }: Exchange): void {
    const { token, settings } = this.#service;
    if (this.allowedHosts) assertHost(request, this.allowedHosts);
    assertOrigin(request, response, settings.cors);
    const fits = !route.method || route.method === (request.method === 'HEAD' ? 'GET' : request.method);
    // The infer path checks the token itself.
    const isChecked = OPEN_TO_ALL.includes(route.operation) || (fits && RUN_A_MODEL.includes(route.operation));
    if (route.operation === 'load' || route.operation === 'unload') token.assertControl(request.headers.authorization);
    else if (!isChecked) token.assert(request.headers.authorization);
    if (!fits) throw new ProtocolError('wrong-method', `This route takes ${route.method}.`);
  }

  /** `model` is given where the body names it, and not the URL. */
  #runModel(exchange: Exchange, codec: Codec, model?: string): Promise<Reply> {
    const { request, route, record } = exchange;
    return infer(this.#service, {
      protocol: 'http',
      model: () => model ?? decodeName(route.model),
      version: route.version,
      authorization: request.headers.authorization,
      record,
      reservation: exchange,
      isFlat: route.operation !== 'infer',
      headers: () => request.headers,
      signal: () => this.#signalOf(request.socket),
      read: codec.read,
      sendPart: codec.sendPart,
      reply: codec.reply,
    });
  }

  #infer(exchange: Exchange): Promise<Reply> {
    const { request } = exchange;
    return this.#runModel(exchange, {
      read: async () => {
        const jsonLength = jsonLengthOf(request);
        const body = await this.#body(exchange);
        return Buffer.isBuffer(body)
          ? decodeInferBody(body, jsonLength, this.#service.settings, body !== request.body)
          : requestFromDocument(body, this.#service.settings);
      },
      reply: (decoded, answer) => {
        const encoded = encodeInferBody(decoded, answer);
        return encoded instanceof Promise
          ? encoded.then((done) => inferReply(done, request))
          : inferReply(encoded, request);
      },
    });
  }

  #generate(exchange: Exchange, streams: boolean): Promise<Reply> {
    const sendPart: InferExchange<Reply>['sendPart'] = (request, part) =>
      this.#sendEvents(exchange, eventOf(generateJson(request, part)));
    return this.#runModel(exchange, {
      read: async (served) => {
        const fields = await this.#fields(exchange, 'Send large inputs to the infer route.');
        return readGenerateRequest(fields, served.inputsFor(fields), this.#service.settings);
      },
      sendPart: streams ? sendPart : undefined,
      reply: (request, answer) => {
        const json = generateJson(request, answer);
        const headers = streams ? { ...EVENT_HEADERS } : { 'Content-Type': 'application/json' };
        return { status: 200, headers, body: streams ? eventOf(json) : json };
      },
    });
  }

  /** The body names the model, so it is read before the model admits the request. The token has been checked. */
  async #callEndpoint(exchange: Exchange, endpoint: Endpoint): Promise<Reply> {
    const fields = await this.#endpointFields(exchange, endpoint);
    const model = anyText(required(fields.model, 'model'), 'model');
    const codec = openAiCodec(endpoint, fields, (events) => this.#sendEvents(exchange, events));
    return this.#runModel(exchange, codec, model);
  }

  async #endpointFields(exchange: Exchange, { takesForm }: Endpoint): Promise<Fields> {
    const { request } = exchange;
    const body = await this.#body(exchange);
    if (isPlainObject(body)) return body;
    if (!Buffer.isBuffer(body)) throw mistyped('The body', 'a JSON object', body);
    const formType = takesForm && (request.headers['content-type'] ?? '');
    return decodeFieldsBody({ body, formType, maxValues: this.#service.settings.maxValues }, body !== request.body);
  }

  async #answer(exchange: Exchange): Promise<Reply> {
    const service = this.#service;
    const { operation, model, version, endpoint, isOpenAi } = exchange.route;
    if (endpoint) return this.#callEndpoint(exchange, endpoint);
    if (RUN_A_MODEL.includes(operation)) return this.#generate(exchange, operation === 'generateStream');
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
          headers: { 'Content-Type': METRICS_TYPE },
          body: await metricsText(service.registry, true),
        };
      case 'openAiModels':
        return jsonReply(model === undefined ? listModels(service) : describeModel(service, name));
      case 'unsupported':
        throw new ProtocolError('unsupported', 'Shared memory, tracing and logging are not supported.');
      default:
        if (isOpenAi && service.settings.openai !== false) {
          throw new ProtocolError('not-found', `There is no such route. Under /v1 are: ${OPENAI_PATHS.join(', ')}.`);
        }
        throw new ProtocolError('not-found', 'There is no such route. Inference is POST /v2/models/NAME/infer.');
    }
  }

  /** This route needs no token, so only clients that have the token get the reason for a failure. */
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

  async #fields(exchange: Exchange, ifLarge = 'Models load only from disk.'): Promise<Record<string, unknown>> {
    const body = await this.#body(exchange);
    if (Buffer.isBuffer(body) && body.length === 0) return {};
    if (Buffer.isBuffer(body) && body.length > MAX_FIELDS_BYTES) {
      throw new ProtocolError('too-large', `This route takes at most ${MAX_FIELDS_BYTES} bytes. ${ifLarge}`);
    }
    const document = Buffer.isBuffer(body) ? readJson(body, this.#service.settings.maxValues) : body;
    if (!isPlainObject(document)) throw invalid('The body must be empty or a JSON object.');
    return document;
  }

  #signalOf(socket: Socket): AbortSignal {
    if (socket.destroyed) throw clientLeft();
    const known = this.#connections.get(socket);
    if (known) return known.signal;
    const controller = new AbortController();
    // A permanent listener keeps `onAbort` from adding and removing its event listener for every request.
    onAbort(controller.signal, () => {});
    socket.once('close', () => {
      this.#connections.delete(socket);
      controller.abort(clientLeft());
    });
    this.#connections.set(socket, controller);
    return controller.signal;
  }
}

function jsonLengthOf({ headers }: IncomingMessage): number | undefined {
  const length = headers['inference-header-content-length'];
  if (length === undefined) return undefined;
  if (/^\d+$/.test(`${length}`) && Number(length) > 0) return Number(length);
  throw invalid(`Inference-Header-Content-Length must be the size of the JSON in bytes, and is ${quote(`${length}`)}.`);
}
