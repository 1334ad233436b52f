// Spans through OpenTelemetry's API. They cost next to nothing until the app registers a tracer provider.
import { type Context, context, propagation, type Span, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { STATUS, toProtocolError } from '../protocol/errors.js';

export type Headers = Readonly<Record<string, unknown>>;

/** A span that is being recorded, and the context for its child spans. */
export interface Traced {
  readonly span: Span;
  readonly context: Context;
}

const tracer = trace.getTracer('libtorch-node');

/** `model` is always a model that is being served, so clients cannot create new span names. */
function start(model: string, kind: SpanKind, parent: Context): Traced {
  const span = tracer.startSpan(`infer ${model}`, { kind, attributes: { 'inference.model.name': model } }, parent);
  return { span, context: trace.setSpan(parent, span) };
}

/** The parent is the app's active span if there is one, and otherwise the span in the client's headers. */
export function startRequestSpan(model: string, protocol: string, headers: () => Headers): Traced | undefined {
  const active = context.active();
  const isInside = trace.getSpan(active) !== undefined;
  const parent = isInside || propagation.fields().length === 0 ? active : propagation.extract(active, headers());
  const traced = start(model, isInside ? SpanKind.INTERNAL : SpanKind.SERVER, parent);
  if (!traced.span.isRecording()) return undefined;
  traced.span.setAttribute('inference.protocol', protocol);
  return traced;
}

export function startStepSpan(model: string, parent: Context | undefined): Traced | undefined {
  return parent && start(model, SpanKind.INTERNAL, parent);
}

export function endSpan(
  { span }: Traced,
  version: string,
  id: string | undefined,
  failure: { thrown: unknown } | undefined,
): void {
  const error = failure && toProtocolError(failure.thrown);
  const status = error ? STATUS[error.kind] : 200;
  span.setAttributes({ 'inference.model.version': version, 'inference.request.id': id, 'inference.status': status });
  // A client's mistake is no error of the server's.
  if (error && status >= 500) span.setStatus({ code: SpanStatusCode.ERROR, message: error.message });
  span.end();
}
