// grpc-js assembles a whole message before it calls any hook, and buffers whatever is sent. To enforce
// `maxPendingBytes` and `stallMs`, the bytes in transit are counted on the HTTP/2 stream beneath each call.
import type { ServerHttp2Stream } from 'node:http2';
import type { ServerInterceptingCall, ServerInterceptor } from '@grpc/grpc-js';
import type { OpenRequests } from '../core/listener.js';
import type { Reservation } from '../core/pending-bytes.js';
import { PIECE_BYTES, sendInPieces } from '../core/send.js';
import type { InferenceService } from '../core/service.js';
import { type ProtocolError, stalled } from '../protocol/errors.js';
import { statusOf } from './status.js';
import { type InterceptedCall, streamOf } from './stream-access.js';

/** Counts the message that is arriving. Returns the function to call once the message is complete. */
function countIncoming(
  { pendingBytes, settings }: InferenceService,
  call: InterceptedCall,
  stream: ServerHttp2Stream,
): () => void {
  const reservation: Reservation = { bytes: 0 };
  let timer: NodeJS.Timeout | undefined;
  const release = () => {
    pendingBytes.release(reservation);
    clearTimeout(timer);
    timer = undefined;
  };
  const refuse = (error: ProtocolError) => {
    call.sendStatus(statusOf(error));
    // grpc-js frees a partial message only when its stream closes.
    stream.close();
    stream.removeAllListeners('data').resume();
    release();
  };
  // A paused stream is not a stall, because the server is making the client wait.
  const onStall = () => (stream.isPaused() ? timer?.refresh() : refuse(stalled(settings.stallMs)));
  stream.prependListener('data', ({ length }: Buffer) => {
    timer = timer?.refresh() ?? setTimeout(onStall, settings.stallMs);
    const refusal = pendingBytes.add(reservation, length);
    if (refusal) refuse(refusal);
  });
  stream.on('close', release);
  return release;
}

function countOutgoing({ pendingBytes, settings }: InferenceService, stream: ServerHttp2Stream): void {
  const write = stream.write.bind(stream);
  const writeCounted = (message: Buffer, done: () => void): boolean => {
    if (message.length <= PIECE_BYTES) return write(message, done);
    const reservation: Reservation = { bytes: 0 };
    pendingBytes.add(reservation, message.length);
    void sendInPieces(stream, message, settings.stallMs, write).then(() => {
      pendingBytes.release(reservation);
      done();
    });
    return false;
  };
  Object.assign(stream, { write: writeCounted });
}

/** Counts each call and its bytes. This must be the first interceptor, since only that one gets grpc-js's own call. */
export function countingInterceptor(service: InferenceService, open: OpenRequests): ServerInterceptor {
  return (_, call) => {
    const stream = streamOf(call) as ServerHttp2Stream;
    const release = countIncoming(service, call, stream);
    countOutgoing(service, stream);
    const start = call.start.bind(call);
    call.start = (listener) => {
      open.begin();
      start({
        onReceiveMetadata: (metadata) => listener.onReceiveMetadata(metadata),
        onReceiveHalfClose: () => listener.onReceiveHalfClose(),
        onReceiveMessage(message) {
          release();
          listener.onReceiveMessage(message);
        },
        // grpc-js reports the end of every call as a cancellation, even after a response.
        onCancel() {
          open.end();
          listener.onCancel();
        },
      });
    };
    return call as ServerInterceptingCall;
  };
}
