// From serving.md, serving-operating.md and generation.md. Its argument is the folder of the exported models.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { createHandler, serve } from 'libtorch-node/serve';

const words = { path: 'models/serve/words.pt', name: 'shout', method: 'forward', batch: { maxBatchSize: 64 } };
const accessLog: object[] = [];
const server = await serve([words, join(process.argv[2], 'llama.pt2')], {
  host: '127.0.0.1', port: 0, grpcPort: 0,
  load: { device: 'cpu' }, batch: { maxBatchSize: 8, maxDelayMs: 0, maxQueueSize: 16 },
  loadModels: ['shout', 'llama'], modelControl: true, pollMs: 100_000, exitOnError: true, strictReadiness: true,
  timeoutMs: 100_000, loadTimeoutMs: 100_000, drainMs: 1000,
  accessLog: (entry) => void accessLog.push(entry), metricsPath: '/metrics', log: (line: string) => console.log(line),
  token: 'user', controlToken: 'operator', cors: ['*'],
  maxBodyBytes: 2 ** 20, maxElements: 2 ** 16, maxValues: 2 ** 16, maxSequences: 8, maxPendingBytes: 2 ** 23,
});
const withTls = (cert: string, key: string, ca: string) => serve(words, { tls: { cert, key, ca } });
assert.match(server.grpcAddress ?? '', /^127\.0\.0\.1:\d+$/);

async function ask(path: string, body?: object, url = server.url): Promise<string> {
  const post = body && { method: 'POST', body: JSON.stringify(body) };
  const response = await fetch(url + path, { headers: { authorization: 'Bearer operator' }, ...post });
  const text = await response.text();
  assert.equal(response.status, 200, `${path}: ${text}`);
  return text;
}

for (const path of ['', '/health/live', '/health/ready', '/models/stats']) await ask(`/v2${path}`);
for (const path of ['', '/versions/1', '/ready', '/config', '/stats']) await ask(`/v2/models/shout${path}`);
for (const path of ['/index', '/models/shout/unload', '/models/shout/load']) await ask(`/v2/repository${path}`, {});
assert.equal((await fetch(`${server.url}/v2`)).status, 401);

const inputs = [{ name: 'texts', datatype: 'BYTES', shape: [2], data: ['hello', 'world'] }];
assert.deepEqual(JSON.parse(await ask('/v2/models/shout/infer', { inputs })).outputs[0].data, ['hello!', 'world!']);

const parameters = { max_tokens: 2, temperature: 0, top_k: 0, top_p: 1, seed: 1, stop: ['never'] };
const answer = JSON.parse(await ask('/v2/models/llama/generate', { text_input: 'the cat', parameters }));
assert.deepEqual([typeof answer.text_output, answer.output_ids.length, answer.finish_reason], ['string', 2, 'length']);
const sampling_parameters = { max_tokens: 2, random_seed: 1, stop_words: ['never'] };
await ask('/v2/models/llama/generate', { input_ids: [7, 8], sampling_parameters });
const messages = [{ role: 'user', content: 'Hello' }];
assert.match(await ask('/v2/models/llama/generate_stream', { messages, max_tokens: 2 }), /^data: .*"finish_reason"/m);

const own = [
  'requests_total', 'request_duration_seconds', 'batch_size', 'model_calls_total', 'check_calls_total',
  'queue_seconds_total', 'run_seconds_total', 'queued_requests', 'open_sequences', 'expired_sequences_total',
  'model_ready', 'refusals_total', 'model_refused', 'device_allocated_bytes', 'device_reserved_bytes', 'tensor_bytes',
];
const tritons = [
  'request_success', 'request_failure', 'count', 'exec_count', 'pending_request_count', 'request_duration_us',
  'queue_duration_us', 'compute_input_duration_us', 'compute_infer_duration_us', 'compute_output_duration_us',
];
const metrics = await ask('/metrics');
const series = [
  ...own.map((name) => `libtorch_node_${name}`), ...tritons.map((name) => `nv_inference_${name}`),
  'process_resident_memory_bytes', 'process_cpu_seconds_total', 'nodejs_heap_size_used_bytes',
];
assert.deepEqual(series.filter((name) => !metrics.includes(`# TYPE ${name} `)), []);

await server.reload();
await server.close();
const fields = ['time', 'request_id', 'protocol', 'method', 'client', 'path', 'model', 'version', 'status', 'duration_ms'];
assert.ok(accessLog.some((entry) => fields.every((field) => field in entry)));

// In a server of the user's own
const handler = await createHandler(words, { metricsPath: false });
const mounted = createServer(handler).listen(0, '127.0.0.1');
await once(mounted, 'listening');
await ask('/v2/models/shout/infer', { inputs }, `http://127.0.0.1:${(mounted.address() as AddressInfo).port}`);
assert.match(await handler.metrics(), /libtorch_node_requests_total/);
assert.equal(typeof handler.fastify, 'function');
await handler.reload();
await handler.close();
mounted.close();
