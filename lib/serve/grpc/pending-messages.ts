// The gRPC library gathers a whole message before it tells anyone, and buffers whatever is sent. So the bytes on their
// way are counted, and watched for progress, on the HTTP/2 stream beneath a call.
import type { ServerHttp2Stream } from 'node:http2';
import type { ServerInterceptingCall, ServerInterceptor } from '@grpc/grpc-js';
import type { Reservation } from '../core/pending-bytes.js';
import { PIECE_BYTES, sendInPieces } from '../core/send.js';
import type { InferenceService } from '../core/service.js';
import { type ProtocolError, stalled } from '../protocol/errors.js';
import { statusOf } from './status.js';

type Call = Parameters<ServerInterceptor>[1];

function countArrivals({ pendingBytes, settings }: InferenceService, call: Call, stream: ServerHttp2Stream): void {
  const reservation: Reservation = { bytes: 0 };
  let timer: NodeJS.Timeout | undefined;
  const release = () => {
    pendingBytes.release(reservation);
    clearTimeout(timer);
    timer = undefined;
  };
  const refuse = (error: ProtocolError) => {
    call.sendStatus(statusOf(error));
    // Only the end of the stream frees what the library has gathered.
    stream.close();
    stream.removeAllListeners('data').resume();
    release();
  };
  // While the stream is paused it is the server that makes the client wait.
  const onStall = () => (stream.isPaused() ? timer?.refresh() : refuse(stalled(settings.stallMs)));
  stream.prependListener('data', ({ length }: Buffer) => {
    timer = timer?.refresh() ?? setTimeout(onStall, settings.stallMs);
    const refusal = pendingBytes.add(reservation, length);
    if (refusal) refuse(refusal);
  });
  stream.on('close', release);
  const start = call.start.bind(call);
  call.start = (listener) => {
    const onReceiveMessage = listener.onReceiveMessage.bind(listener);
    listener.onReceiveMessage = (message) => {
      release();
      onReceiveMessage(message);
    };
    start(listener);
  };
}

function countAnswers({ pendingBytes, settings }: InferenceService, stream: ServerHttp2Stream): void {
  const write = stream.write.bind(stream);
  const writeHeld = (message: Buffer, done: () => void): boolean => {
    if (message.length <= PIECE_BYTES) return write(message, done);
    const reservation: Reservation = { bytes: 0 };
    pendingBytes.add(reservation, message.length);
    void sendInPieces(stream, message, settings.stallMs, write).then(() => {
      pendingBytes.release(reservation);
      done();
    });
    return false;
  };
  Object.assign(stream, { write: writeHeld });
}

/** It must be the first interceptor, whose call is the library's own. */
export function holdingMessages(service: InferenceService): ServerInterceptor {
  return (_, call) => {
    const { stream } = call as unknown as { stream: ServerHttp2Stream };
    countArrivals(service, call, stream);
    countAnswers(service, stream);
    return call as ServerInterceptingCall;
  };
}
