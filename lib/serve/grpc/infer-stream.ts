import type { ServerDuplexStream } from '@grpc/grpc-js';
import { untilAborted } from '../../support/abort.js';
import type { InferenceService } from '../core/service.js';
import { clientLeft, ProtocolError, STATUS } from '../protocol/errors.js';
import { answerInfer, beginRecord } from './calls.js';
import { type InferMessage, readInferMessage } from './infer-messages.js';
import { messageType } from './schema.js';
import { statusOf } from './status.js';

const STREAM_RESPONSE = messageType('StreamResponse');

/** Triton's clients read this parameter to learn that a response is the last, and each request has only one. */
const IS_FINAL = { triton_final_response: { bool_param: true } };

/** Reading from a stream pauses while this many of its requests have responses that are not yet sent. */
const MAX_IN_FLIGHT = 256;

/**
 * One call of ModelStreamInfer. Its requests run together, and their answers are sent in the order of the requests.
 * A failure is an answer like any other, unless the client asks with `triton_grpc_error` that it end the stream.
 */
export class InferStream {
  readonly #controller = new AbortController();
  #sent: Promise<void> = Promise.resolve();
  #inFlight = 0;
  #isEnding = false;

  constructor(
    private readonly service: InferenceService,
    private readonly call: ServerDuplexStream<Buffer, Uint8Array>,
  ) {
    call.on('cancelled', () => this.#controller.abort(clientLeft()));
    call.on('data', (bytes: Buffer) => this.#receive(bytes)).on('end', () => this.#end(undefined));
  }

  /** Answers the requests that have been read, then ends the stream with UNAVAILABLE. */
  drain(): void {
    this.#end(new ProtocolError('unavailable', 'The server is shutting down. Requests with no answer were not run.'));
  }

  #receive(bytes: Buffer): void {
    if (this.#isEnding) return;
    if (++this.#inFlight === MAX_IN_FLIGHT) this.call.pause();
    // A response that waits for earlier ones counts towards `maxPendingBytes` meanwhile.
    const reservation = { bytes: 0 };
    const answer = this.#answer(bytes).then((response) => {
      if (!(response instanceof ProtocolError)) this.service.pendingBytes.add(reservation, response.length);
      return response;
    });
    this.#sent = this.#sent.then(async () => {
      const response = await answer;
      this.service.pendingBytes.release(reservation);
      if (this.#controller.signal.aborted) return;
      if (response instanceof ProtocolError) return this.#fail(response);
      // The library never calls back for a write to a stream that has closed.
      const written = new Promise((resolve) => this.call.write(response, resolve));
      await untilAborted(written, this.#controller.signal).catch(() => {});
      if (this.#inFlight-- === MAX_IN_FLIGHT) this.call.resume();
    });
  }

  async #answer(bytes: Buffer): Promise<Uint8Array | ProtocolError> {
    const { service, call } = this;
    const record = beginRecord(service, 'ModelStreamInfer', call.metadata, call);
    let message: InferMessage | undefined;
    try {
      message = readInferMessage(bytes);
      const response = await answerInfer(
        service,
        message,
        bytes.length,
        call.metadata,
        this.#controller.signal,
        record,
      );
      if (record) service.accessLog?.end(record, 200);
      return STREAM_RESPONSE.encode({ infer_response: { ...response, parameters: IS_FINAL } }).finish();
    } catch (thrown) {
      const error = service.explain(thrown, 'ModelStreamInfer', record);
      if (record) service.accessLog?.end(record, STATUS[error.kind]);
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
