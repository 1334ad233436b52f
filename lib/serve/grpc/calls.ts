// The unary gRPC calls, and the inference path that ModelInfer and ModelStreamInfer share.
import type { handleUnaryCall, Metadata } from '@grpc/grpc-js';
import { type AccessRecord, REQUEST_ID } from '../core/access-log.js';
import { infer } from '../core/infer.js';
import type { InferenceService } from '../core/service.js';
import { clientLeft, ProtocolError, STATUS } from '../protocol/errors.js';
import { decodeRequest, encodeResponse, type InferMessage, readInferMessage, readMessage } from './infer-messages.js';
import { messageType } from './schema.js';
import { statusOf, trailersOf } from './status.js';

export const authorizationIn = (metadata: Metadata) => metadata.get('authorization')[0]?.toString();

export function beginRecord(
  { accessLog }: InferenceService,
  method: string,
  metadata: Metadata,
  call: { getPeer(): string },
) {
  return accessLog?.begin('grpc', method, metadata.get(REQUEST_ID)[0], call.getPeer().replace(/:\d+$/, ''));
}

/** Answers one message of ModelInfer or ModelStreamInfer with the fields of a ModelInferResponse. */
export async function answerInfer(
  service: InferenceService,
  message: InferMessage,
  size: number,
  metadata: Metadata,
  signal: AbortSignal,
  record: AccessRecord | undefined,
) {
  const reservation = { bytes: 0 };
  try {
    return await infer(service, {
      protocol: 'grpc',
      model: () => message.model_name,
      version: message.model_version || undefined,
      authorization: authorizationIn(metadata),
      record,
      reservation,
      headers: () => metadata.getMap(),
      // Synchronous, so that the requests of a stream reach their model in order.
      read() {
        const refusal = service.pendingBytes.add(reservation, size);
        if (refusal) throw refusal;
        return decodeRequest(message, service.settings);
      },
      signal: () => signal,
      reply: encodeResponse,
    });
  } finally {
    service.pendingBytes.release(reservation);
  }
}

type UnaryCall = Parameters<handleUnaryCall<Buffer, Uint8Array>>[0];

export type Answer = (
  service: InferenceService,
  call: UnaryCall,
  record: AccessRecord | undefined,
) => Promise<Uint8Array>;

export function unaryHandler(
  service: InferenceService,
  method: string,
  answer: Answer,
): handleUnaryCall<Buffer, Uint8Array> {
  return async (call, respond) => {
    const record = beginRecord(service, method, call.metadata, call);
    try {
      respond(null, await answer(service, call, record), trailersOf(record));
      if (record) service.accessLog?.end(record, 200);
    } catch (thrown) {
      const error = service.explain(thrown, method, record);
      respond(statusOf(error, record));
      if (record) service.accessLog?.end(record, STATUS[error.kind]);
    }
  };
}

const INFER_RESPONSE = messageType('InferResponse');

const modelInfer: Answer = async (service, call, record) => {
  const controller = new AbortController();
  // 'cancelled' also reports an expired deadline. It fires after a response too, so the listener is removed below.
  const abort = () => controller.abort(clientLeft());
  call.on('cancelled', abort);
  try {
    const { request, metadata } = call;
    const response = await answerInfer(
      service,
      readInferMessage(request),
      request.length,
      metadata,
      controller.signal,
      record,
    );
    return INFER_RESPONSE.encode(response).finish();
  } finally {
    call.off('cancelled', abort);
  }
};

/** The union of the fields of all request messages other than inference. */
interface Fields {
  name: string;
  version: string;
  model_name: string;
  ready: boolean;
  parameters: object;
}

function plain(
  from: string,
  to: string,
  answer: (service: InferenceService, request: Fields, metadata: Metadata) => unknown,
): Answer {
  const [requestType, responseType] = [messageType(from), messageType(to)];
  return async (service, { request, metadata }) => {
    const fields = await answer(service, readMessage(requestType, request), metadata);
    return responseType.encode(responseType.fromObject(fields ?? {})).finish();
  };
}

/** Whether a health check passes. gRPC reports that in a field of the response, and not as an error status. */
function passes(check: () => void): boolean {
  try {
    check();
    return true;
  } catch (error) {
    if (error instanceof ProtocolError) return false;
    throw error;
  }
}

const control = (action: 'load' | 'unload') =>
  plain('ControlRequest', 'Empty', (service, { model_name, parameters }, metadata) => {
    service.token.assertControl(authorizationIn(metadata));
    return service.control(action, model_name, Object.keys(parameters));
  });

/** The calls that need no token. */
export const OPEN_CALLS: Record<string, Answer> = {
  ServerLive: plain('Empty', 'Flag', (service) => ({ value: passes(() => service.assertLive()) })),
  ServerReady: plain('Empty', 'Flag', (service) => ({ value: passes(() => service.assertReady()) })),
  ModelReady: plain('ModelName', 'Flag', (service, { name, version }) => ({
    value: passes(() => service.assertModelReady(name, version || undefined)),
  })),
};

/** The standard gRPC health check, which Kubernetes and load balancers use. */
export const HEALTH_CHECK = plain('Empty', 'HealthResponse', (service) => ({
  status: passes(() => service.assertReady()) ? 'SERVING' : 'NOT_SERVING',
}));

export const GUARDED_CALLS: Record<string, Answer> = {
  ModelInfer: modelInfer,
  ServerMetadata: plain('Empty', 'ServerMetadata', (service) => service.serverMetadata()),
  ModelMetadata: plain('ModelName', 'ModelMetadata', (service, { name, version }) =>
    service.modelMetadata(name, version || undefined),
  ),
  ModelConfig: plain('ModelName', 'ConfigResponse', (service, { name, version }) => ({
    config: service.modelConfig(name, version || undefined),
  })),
  ModelStatistics: plain('ModelName', 'StatisticsResponse', (service, { name, version }) =>
    service.modelStatistics(name || undefined, version || undefined),
  ),
  RepositoryIndex: plain('IndexRequest', 'IndexResponse', async (service, { ready }) => ({
    models: await service.repositoryIndex(ready),
  })),
  RepositoryModelLoad: control('load'),
  RepositoryModelUnload: control('unload'),
};
