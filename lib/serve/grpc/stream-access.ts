// grpc-js has no public way to reach a call's HTTP/2 stream, so the server reads a private field of the call.
import { connect, type ServerHttp2Stream } from 'node:http2';
import { Duplex, duplexPair } from 'node:stream';
import { Server, ServerCredentials, ServerInterceptingCall, type ServerInterceptor } from '@grpc/grpc-js';
import { TorchError } from '../../support/errors.js';

export type InterceptedCall = Parameters<ServerInterceptor>[1];

export const streamOf = (call: InterceptedCall) => (call as { stream?: ServerHttp2Stream }).stream;

/** Makes one call in memory, so that a grpc-js without the field fails the start, and not the first request. */
export async function assertStreamAccess(): Promise<void> {
  const [clientSide, serverSide] = duplexPair();
  const call = await new Promise<InterceptedCall>((resolve, reject) => {
    const capture: ServerInterceptor = (_, given) => {
      resolve(given);
      return new ServerInterceptingCall(given);
    };
    const server = new Server({ 'grpc.enable_channelz': 0, interceptors: [capture] });
    server.register('/probe', () => {}, Buffer.from, Buffer.from, 'unary');
    server.createConnectionInjector(ServerCredentials.createInsecure()).injectConnection(serverSide);
    const session = connect('http://localhost', { createConnection: () => clientSide }).on('error', reject);
    session.request({ ':method': 'POST', ':path': '/probe', 'content-type': 'application/grpc' }).on('error', reject);
  });
  clientSide.destroy();
  serverSide.destroy();
  if (streamOf(call) instanceof Duplex) return;
  const fix = "Install the version of @grpc/grpc-js that libtorch-node's package.json names.";
  throw new TorchError('ERR_TORCH_RUNTIME', `This @grpc/grpc-js does not let the server bound its memory. ${fix}`);
}
