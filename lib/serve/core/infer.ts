import { ProtocolError, STATUS, toProtocolError } from '../protocol/errors.js';
import type { InferRequest, InferResponse } from '../protocol/messages.js';
import type { InferenceService } from './service.js';

/** One inference request, as a transport presents it. `Reply` is what that transport sends back. */
export interface InferExchange<Reply> {
  readonly model: string;
  readonly version: string | undefined;
  readonly authorization: string | undefined;
  /** Called only once the request is admitted, so that a refusal costs no reading or decoding. */
  read(): Promise<InferRequest>;
  /** Aborts when the client leaves. */
  signal(): AbortSignal;
  reply(request: InferRequest, response: InferResponse): Reply | Promise<Reply>;
}

/** All that happens to an inference request whatever carries it: the token, admission, the model, and the counting. */
export async function infer<Reply>(service: InferenceService, exchange: InferExchange<Reply>): Promise<Reply> {
  const start = performance.now();
  service.token.assert(exchange.authorization);
  let served = service.find(exchange.model, exchange.version);
  let status = 200;
  try {
    if (served.isFull) throw new ProtocolError('unavailable', "The model's queue is full. Try again shortly.");
    const request = await exchange.read();
    // Another version may have taken over while the request arrived.
    served = service.find(exchange.model, exchange.version);
    return await exchange.reply(request, await served.infer(request, exchange.signal()));
  } catch (thrown) {
    status = STATUS[toProtocolError(thrown).kind];
    throw thrown;
  } finally {
    const milliseconds = performance.now() - start;
    served.statistics.record(status === 200, milliseconds);
    service.metrics.record(served, status, milliseconds);
  }
}
