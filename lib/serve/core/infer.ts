import type { Peers, Scope } from '../backends/backend.js';
import { ProtocolError, STATUS, toProtocolError } from '../protocol/errors.js';
import { howToRaise, MAX_PIPELINE_DEPTH } from '../protocol/limits.js';
import type { InferRequest, InferResponse, NamedTensor } from '../protocol/messages.js';
import { withDeadline } from '../protocol/waiting.js';
import type { Registry } from '../repository/registry.js';
import type { ServedVersion } from '../repository/served-version.js';
import type { Settings } from '../settings/options.js';
import type { AccessRecord } from './access-log.js';
import type { PendingBytes, Reservation } from './pending-bytes.js';
import { endSpan, type Headers, startRequestSpan, startStepSpan } from './spans.js';
import type { TokenCheck } from './token.js';

/** One inference request, as a transport presents it. `Reply` is what that transport sends back. */
export interface InferExchange<Reply> {
  readonly protocol: AccessRecord['protocol'];
  /** A function, because decoding a malformed name throws, and the token must be checked first. */
  model(): string;
  readonly version: string | undefined;
  readonly authorization: string | undefined;
  /** Undefined if the access log is off. */
  readonly record: AccessRecord | undefined;
  /** `infer` adds the response's bytes to this reservation, and the transport releases it. */
  readonly reservation: Reservation;
  /** Set for /generate, whose inputs and parameters are mixed, so an unused parameter may be a misspelt input. */
  readonly isFlat?: boolean | undefined;
  headers(): Headers;
  /** Called only once the request is admitted, so that a refusal costs no reading or decoding. */
  read(served: ServedVersion): InferRequest | Promise<InferRequest>;
  /** Aborts when the client leaves. */
  signal(): AbortSignal;
  /** Set if the response is streamed. */
  sendPart?: ((request: InferRequest, part: InferResponse) => void) | undefined;
  reply(request: InferRequest, response: InferResponse): Reply | Promise<Reply>;
}

interface Host {
  readonly token: TokenCheck;
  readonly pendingBytes: PendingBytes;
  readonly settings: Settings;
  find(name: string, version: string | undefined, request?: InferRequest): ServedVersion;
}

const statusOf = (failure: { thrown: unknown } | undefined) =>
  failure ? STATUS[toProtocolError(failure.thrown).kind] : 200;

/** The part of an inference request that every transport shares: authentication, admission, the model and metrics. */
export async function infer<Reply>(host: Host, exchange: InferExchange<Reply>): Promise<Reply> {
  const start = performance.now();
  host.token.assert(exchange.authorization);
  const { version, record, reservation } = exchange;
  const model = exchange.model();
  if (record) record.model = model;
  let served = host.find(model, version);
  const traced = startRequestSpan(model, exchange.protocol, exchange.headers);
  let request: InferRequest | undefined;
  let failure: { thrown: unknown } | undefined;
  try {
    served.assertRoom();
    request = await exchange.read(served);
    // Another version may have taken over while the request arrived.
    served = host.find(model, version, request);
    served.checkParameters(request, exchange.isFlat ?? false);
    const scope: Scope = {
      signal: exchange.signal(),
      depth: 0,
      trace: traced?.context,
      isWarmup: false,
      sendPart: partSender(exchange, request, served),
      onStateChange() {
        reservation.hasChangedState = true;
      },
    };
    const response = await inTime(served, request, scope, host.settings.timeoutMs);
    const refusal = host.pendingBytes.add(reservation, bytesOf(response));
    if (refusal) throw refusal;
    return await exchange.reply(request, response);
  } catch (thrown) {
    failure = { thrown };
    throw thrown;
  } finally {
    served.statistics.record(statusOf(failure), performance.now() - start);
    if (traced) endSpan(traced, served.version, request?.id, failure);
    if (record)
      Object.assign(record, {
        version: served.version,
        inference_id: request?.id,
        trace_id: traced?.span.spanContext().traceId,
      });
  }
}

function bytesOf({ outputs }: InferResponse): number {
  const sizeOf = ({ datatype, data }: NamedTensor) =>
    datatype === 'BYTES' ? data.reduce((sum, { length }) => sum + length, 0) : data.byteLength;
  return outputs.reduce((sum, output) => sum + sizeOf(output), 0);
}

function partSender(
  { sendPart }: InferExchange<unknown>,
  request: InferRequest,
  served: ServedVersion,
): Scope['sendPart'] {
  return (
    sendPart && ((outputs) => sendPart(request, { modelName: served.name, modelVersion: served.version, outputs }))
  );
}

function inTime(served: ServedVersion, request: InferRequest, scope: Scope, timeoutMs: number | undefined) {
  if (timeoutMs === undefined) return served.infer(request, scope);
  const late = () =>
    new ProtocolError('timed-out', `There was no answer within ${timeoutMs} ms. ${howToRaise('timeoutMs')}`);
  return withDeadline(scope.signal, timeoutMs, late, (signal) => served.infer(request, { ...scope, signal }));
}

/** Lets pipelines call other models. Those calls count in the metrics as clients' requests do. */
export function peersIn(registry: () => Registry): Peers {
  return {
    find: (name, version) => registry().find(name, version),
    async infer(name, version, request, outer) {
      if (outer.depth >= MAX_PIPELINE_DEPTH) {
        throw new ProtocolError(
          'internal',
          `Models call each other over ${MAX_PIPELINE_DEPTH} deep. Do they form a circle?`,
        );
      }
      const start = performance.now();
      const served = registry().find(name, version, outer.isWarmup ? undefined : request);
      const traced = startStepSpan(name, outer.trace);
      let failure: { thrown: unknown } | undefined;
      try {
        const scope = { ...outer, depth: outer.depth + 1, trace: traced?.context, sendPart: undefined };
        return (await served.infer(request, scope)).outputs;
      } catch (thrown) {
        failure = { thrown };
        throw thrown;
      } finally {
        if (!outer.isWarmup) served.statistics.record(statusOf(failure), performance.now() - start);
        if (traced) endSpan(traced, served.version, request.id, failure);
      }
    },
  };
}
