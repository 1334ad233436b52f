import type { ServerDuplexStream } from '@grpc/grpc-js';
import type { InferenceService } from '../core/service.js';
import { clientLeft, ProtocolError, STATUS } from '../protocol/errors.js';
import { untilAborted } from '../protocol/waiting.js';
import { answerInfer, beginVisit } from './calls.js';
import { type InferMessage, readInferMessage } from './infer-messages.js';
import { messageType } from './schema.js';
import { statusOf } from './status.js';

const STREAM_RESPONSE = messageType('StreamResponse');

/** Each request has one answer, and Triton's clients look for this to know that it is the last. */
const IS_FINAL = { triton_final_response: { bool_param: true } };

/** Requests of one stream whose answers have not been sent. Beyond it the stream is not read. */
const MAX_IN_HAND = 256;

/**
 * One call of ModelStreamInfer. Its requests run together, and their answers are sent in the order of the requests.
 * A failure is an answer like any other, unless the client asks with `triton_grpc_error` that it end the stream.
 */
export class InferStream {
  readonly #controller = new AbortController();
  #sent: Promise<void> = Promise.resolve();
  #inHand = 0;
  #isEnding = false;

  constructor(
    private readonly service: InferenceService,
    private readonly call: ServerDuplexStream<Buffer, Uint8Array>,
  ) {
    call.on('cancelled', () => this.#controller.abort(clientLeft()));
    call.on('data', (bytes: Buffer) => this.#receive(bytes)).on('end', () => this.#end(undefined));
  }

  /** Answers the requests that have been read, and then tells the client to go elsewhere. */
  drain(): void {
    this.#end(new ProtocolError('unavailable', 'The server is shutting down. Requests with no answer were not run.'));
  }

  #receive(bytes: Buffer): void {
    if (this.#isEnding) return;
    if (++this.#inHand === MAX_IN_HAND) this.call.pause();
    // An answer may have to wait for those before it, and is counted meanwhile.
    const claim = { bytes: 0 };
    const answer = this.#answer(bytes).then((response) => {
      if (!(response instanceof ProtocolError)) this.service.heldBytes.add(claim, response.length);
      return response;
    });
    this.#sent = this.#sent.then(async () => {
      const response = await answer;
      this.service.heldBytes.release(claim);
      if (this.#controller.signal.aborted) return;
      if (response instanceof ProtocolError) return this.#fail(response);
      // The library never calls back for a write to a stream that has closed.
      const written = new Promise((resolve) => this.call.write(response, resolve));
      await untilAborted(written, this.#controller.signal).catch(() => {});
      if (this.#inHand-- === MAX_IN_HAND) this.call.resume();
    });
  }

  async #answer(bytes: Buffer): Promise<Uint8Array | ProtocolError> {
    const { service, call } = this;
    const visit = beginVisit(service, 'ModelStreamInfer', call.metadata, call);
    let message: InferMessage | undefined;
    try {
      message = readInferMessage(bytes);
      const response = await answerInfer(service, message, bytes.length, call.metadata, this.#controller.signal, visit);
      if (visit) service.accessLog?.end(visit, 200);
      return STREAM_RESPONSE.encode({ infer_response: { ...response, parameters: IS_FINAL } }).finish();
    } catch (thrown) {
      const error = service.explain(thrown, 'ModelStreamInfer', visit);
      if (visit) service.accessLog?.end(visit, STATUS[error.kind]);
      if (call.metadata.get('triton_grpc_error')[0] === 'true') return error;
      const infer_response = { model_name: message?.model_name, id: message?.id, parameters: IS_FINAL };
      return STREAM_RESPONSE.encode({ error_message: error.message, infer_response }).finish();
    }
  }

  #end(error: ProtocolError | undefined): void {
    if (this.#isEnding) return;
    this.#isEnding = true;
    this.#sent = this.#sent.then(() => {
      if (this.#controller.signal.aborted) return;
      if (error) this.#fail(error);
      else this.call.end();
    });
  }

  #fail(error: ProtocolError): void {
    this.#isEnding = true;
    this.#controller.abort(clientLeft());
    this.call.emit('error', statusOf(error));
  }
}
