import { promisify } from 'node:util';
import {
  type MethodDefinition,
  Server,
  ServerCredentials,
  type ServerDuplexStream,
  ServerInterceptingCall,
  type ServerInterceptor,
  status,
  type UntypedHandleCall,
} from '@grpc/grpc-js';
import { addressOf, cannotListen, type Listener, OpenRequests } from '../core/listener.js';
import type { InferenceService } from '../core/service.js';
import { STATUS, toProtocolError } from '../protocol/errors.js';
import { howToRaise } from '../protocol/limits.js';
import type { Tls } from '../settings/options.js';
import { authorizationIn, beginRecord, GUARDED_CALLS, HEALTH_CHECK, OPEN_CALLS, unaryHandler } from './calls.js';
import { InferStream } from './infer-stream.js';
import { countingInterceptor } from './pending-messages.js';
import { INFERENCE_SERVICE } from './schema.js';
import { statusOf } from './status.js';
import { assertStreamAccess } from './stream-access.js';

const HEALTH_PATH = '/grpc.health.v1.Health/Check';
const OPEN_PATHS = [HEALTH_PATH, ...Object.keys(OPEN_CALLS).map((name) => INFERENCE_SERVICE + name)];

/** Handlers get raw bytes, so that the server, and not grpc-js, refuses and logs a malformed message. */
function define(path: string, streams: boolean): MethodDefinition<Buffer, Buffer> {
  const same = (bytes: Buffer) => bytes;
  return {
    path,
    requestStream: streams,
    responseStream: streams,
    requestSerialize: same,
    requestDeserialize: same,
    responseSerialize: same,
    responseDeserialize: same,
  };
}

/** Checks the token before any message is read, and adds the option's name to grpc-js's error for a large message. */
function gate(service: InferenceService): ServerInterceptor {
  return ({ path }, call) => {
    const sendStatus = call.sendStatus.bind(call);
    // grpc-js sends that error without calling any interceptor's hook, so the method itself is wrapped.
    call.sendStatus = (sent) => {
      const isForSize = sent.code === status.RESOURCE_EXHAUSTED && sent.details.startsWith('Received message');
      sendStatus(isForSize ? { ...sent, details: `${sent.details}. ${howToRaise('maxBodyBytes')}` } : sent);
    };
    if (service.settings.token === undefined || OPEN_PATHS.includes(path)) return call as ServerInterceptingCall;
    return new ServerInterceptingCall(call, {
      start: (next) =>
        next({
          onReceiveMetadata(metadata, pass) {
            try {
              service.token.assert(authorizationIn(metadata));
            } catch (thrown) {
              const error = toProtocolError(thrown);
              const record = beginRecord(service, path.slice(INFERENCE_SERVICE.length), metadata, call);
              if (record) service.accessLog?.end(record, STATUS[error.kind]);
              return sendStatus(statusOf(error, record));
            }
            pass(metadata);
          },
        }),
    });
  };
}

/** Calls that are not listed, such as those for shared memory, are answered with UNIMPLEMENTED. */
export async function listenForGrpc(
  service: InferenceService,
  host: string,
  port: number,
  tls: Tls | undefined,
): Promise<Listener> {
  await assertStreamAccess();
  const open = new OpenRequests();
  const server = new Server({
    'grpc.max_receive_message_length': service.settings.maxBodyBytes,
    'grpc.enable_channelz': 0,
    interceptors: [countingInterceptor(service, open), gate(service)],
  });
  const add = (path: string, streams: boolean, handler: UntypedHandleCall) =>
    server.addService({ handler: define(path, streams) }, { handler });
  add(HEALTH_PATH, false, unaryHandler(service, 'Check', HEALTH_CHECK));
  for (const [name, answer] of Object.entries({ ...OPEN_CALLS, ...GUARDED_CALLS })) {
    add(INFERENCE_SERVICE + name, false, unaryHandler(service, name, answer));
  }
  const streams = new Set<InferStream>();
  add(`${INFERENCE_SERVICE}ModelStreamInfer`, true, (call: ServerDuplexStream<Buffer, Uint8Array>) => {
    const stream = new InferStream(service, call);
    streams.add(stream);
    call.on('cancelled', () => streams.delete(stream));
    if (service.isDraining) stream.drain();
  });

  const credentials = tls
    ? ServerCredentials.createSsl(tls.ca ?? null, [{ private_key: tls.key, cert_chain: tls.cert }], Boolean(tls.ca))
    : ServerCredentials.createInsecure();
  let bound: number;
  try {
    bound = await promisify(server.bindAsync).call(server, addressOf(host, port), credentials);
  } catch (cause) {
    server.forceShutdown();
    throw cannotListen(host, port, cause);
  }
  return {
    host,
    address: addressOf(host, bound),
    async drain() {
      for (const stream of streams) stream.drain();
      await open.settle(new Promise((resolve) => server.tryShutdown(resolve)));
      server.forceShutdown();
    },
    forceClose: () => server.forceShutdown(),
  };
}
