import { SpanKind, SpanStatusCode } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { expect, onTestFinished, test, vi } from 'vitest';
import { addon } from '../../../dist/bridge/addon.js';
import { floatRequest, startGrpc } from '../grpc/support.js';
import {
  echo,
  ensembleOf,
  entries,
  entry,
  file,
  floats,
  input,
  start,
  startConfigured,
  stepFiles,
  turns,
  writeTree,
} from '../support.js';

test("Triton's series count requests, rows and batches, and its times add up", async () => {
  const config = `max_batch_size: 8 ${entry('input', 'x', '1')} dynamic_batching { max_queue_delay_microseconds: 60000000 }`;
  const { infer, metric } = await startConfigured('echo', config);
  await Promise.all([1, 2, 3, 4].map(() => infer('m', [input('x', 'FP32', [2, 1], [1, 2])])));
  await infer('m', []);
  const labels = '{model="m",version="1"';
  const read = (...names) => Promise.all(names.map((name) => metric(`nv_inference_${name}${labels}}`)));
  expect(await read('request_success', 'count', 'exec_count', 'pending_request_count')).toEqual([4, 8, 1, 0]);
  expect(await metric(`nv_inference_request_failure${labels},reason="OTHER"}`)).toBe(1);
  const [whole, ...phases] = await read(
    ...['request', 'queue', 'compute_input', 'compute_infer', 'compute_output'].map((name) => `${name}_duration_us`),
  );
  expect(Math.min(...phases)).toBeGreaterThan(0);
  expect(phases.reduce((a, b) => a + b)).toBeLessThanOrEqual(whole);
  const sizes = [`bucket${labels},le="2"}`, `bucket${labels},le="4"}`, `bucket${labels},le="+Inf"}`, 'sum'];
  expect(await Promise.all(sizes.map((series) => metric(`batch_size_${series}`)))).toEqual([0, 1, 1, 4]);
});

test('memory is reported for the process and each device, and series end with their model', async () => {
  const client = await start(file('echo'), { modelControl: true });
  const devices = [{ device: 'cuda:1', allocated: 5, reserved: 8 }];
  const spy = vi.spyOn(addon(), 'memory').mockReturnValue({ models: 1, tensors: 0, bytes: 0, devices });
  onTestFinished(() => spy.mockRestore());
  expect([
    await client.metric('device_allocated_bytes{device="cuda:1"}'),
    await client.metric('device_reserved_bytes'),
  ]).toEqual([5, 8]);
  await client.infer('echo', [floats('x', 1)]);
  await client.post('/v2/repository/models/echo/unload');
  const { text } = await client.send('/metrics');
  expect(text).toMatch(/^process_resident_memory_bytes [1-9]/m);
  expect(text).not.toContain('version="1"');
});

test('the access log has each request of both transports, under an id that the client sees', async () => {
  const logged = [];
  const client = await startGrpc(['echo', 'busy'].map(file), { accessLog: (each) => logged.push(each) });
  const body = JSON.stringify({ id: 'a\n"b', inputs: [floats('x', 1)] });
  const given = await client.post('/v2/models/echo/infer?key=secret', body, { 'x-request-id': 'req-1' });
  const unfit = await client.send('/v2/models/absent', { headers: { 'x-request-id': 'two words' } });
  await client.grpc.infer(floatRequest('absent', 1), { 'x-request-id': 'req-3' });
  const failed = await client.infer('busy', turns(-1));
  expect(logged[0]).toEqual({
    time: expect.stringMatching(/^\d{4}-.*Z$/),
    request_id: 'req-1',
    protocol: 'http',
    method: 'POST',
    path: '/v2/models/echo/infer',
    client: '127.0.0.1',
    model: 'echo',
    version: '1',
    inference_id: 'a\n"b',
    status: 200,
    duration_ms: expect.any(Number),
  });
  expect(logged.slice(1, 3)).toMatchObject([
    { request_id: expect.stringMatching(/^[\da-f-]{36}$/), status: 404 },
    { request_id: 'req-3', protocol: 'grpc', method: 'ModelInfer', model: 'absent', client: '127.0.0.1', status: 404 },
  ]);
  expect([given, unfit].map(({ headers }) => headers.get('x-request-id'))).toEqual(['req-1', logged[1].request_id]);
  expect(client.lines.at(-1)).toContain(failed.headers.get('x-request-id'));
});

test('an access log that throws loses no request', async () => {
  const client = await start(file('echo'), { accessLog: () => JSON.parse('') });
  expect([await client.status('health/live'), client.lines.at(-1)]).toEqual([
    200,
    expect.stringContaining('access log failed'),
  ]);
});

test("spans continue the client's trace, through the steps of a pipeline", async () => {
  const logged = [];
  const client = await startGrpc(
    writeTree({
      'echo.pt': echo,
      'busy.pt': { model: 'busy' },
      ...stepFiles('step', `export default (inputs, { infer }) => infer('echo', inputs);`),
      'e/config.pbtxt': ensembleOf(entries('input', 'x') + entries('output', 'y'), [
        'step',
        { x: 'x' },
        { result: 'y' },
      ]),
    }),
    { accessLog: (each) => logged.push(each) },
  );
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
  const [traceId, spanId] = ['12'.repeat(16), '34'.repeat(8)];
  const headers = { traceparent: `00-${traceId}-${spanId}-01` };
  await client.post('/v2/models/e/infer', JSON.stringify({ id: 'mine', inputs: [floats('x', 1)] }), headers);
  await client.grpc.infer(floatRequest('echo', 1), headers);
  await client.infer('busy', turns(-1));

  const [inner, step, outer, grpc, failed, ...rest] = exporter.getFinishedSpans();
  expect([inner.name, step.name, outer.name, rest]).toEqual(['infer echo', 'infer step', 'infer e', []]);
  expect([inner, step, outer, grpc].map((span) => span.parentSpanContext.spanId)).toEqual([
    step.spanContext().spanId,
    outer.spanContext().spanId,
    spanId,
    spanId,
  ]);
  expect(outer).toMatchObject({
    kind: SpanKind.SERVER,
    attributes: { 'inference.model.version': '1', 'inference.request.id': 'mine', 'inference.status': 200 },
  });
  expect([failed.status.code, grpc.attributes['inference.protocol'], logged[0].trace_id]).toEqual([
    SpanStatusCode.ERROR,
    'grpc',
    traceId,
  ]);
});
