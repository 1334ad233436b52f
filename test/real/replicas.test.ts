// Two replicas behind nginx, with the config that examples/ shows.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { python } from '../../scripts/python.js';
import { freePorts, spawnServer } from '../../scripts/serving.js';
import { root } from '../helpers/index.js';
import { floatOf, floatRequest, grpcClientOf } from '../serve/grpc/support.js';
import { clientOf, echo, floats, outputsOf, until, writeTree } from '../serve/support.js';

async function startCluster() {
  const nginx = join(dirname(python('nginx')), '..', 'sbin', 'nginx');
  const free = await freePorts(6);
  const ports = Object.fromEntries([8000, 8001, 8011, 8012, 8021, 8022].map((port, index) => [port, free[index]]));
  const models = writeTree({
    'echo/1/model.pt': echo,
    'counter/1/model.pt': { model: 'counter' },
    'counter/config.pbtxt': 'sequence_batching { max_sequence_idle_microseconds: 600000000 }',
  });
  const startReplica = async (index) => {
    const replica = await spawnServer([
      models,
      '--threads',
      '1',
      '--port',
      `${ports[8011 + index]}`,
      '--grpc-port',
      `${ports[8021 + index]}`,
    ]);
    onTestFinished(() => void replica.child.kill('SIGKILL'));
    return { ...replica, ...clientOf(replica.url) };
  };
  const replicas = [await startReplica(0), await startReplica(1)];

  const config = readFileSync(join(root, 'examples', 'nginx.conf'), 'utf8').replace(
    /(?<=:)80\d\d/g,
    (port) => ports[port],
  );
  const home = writeTree({ 'nginx.conf': config });
  // Under root, nginx's workers run as another user.
  chmodSync(home, 0o755);
  const user = process.getuid() === 0 ? ['-g', `user nobody ${execFileSync('id', ['-gn', 'nobody'])};`] : [];
  const proxy = spawn(nginx, [...user, '-p', home, '-e', 'error.log', '-c', join(home, 'nginx.conf')], {
    stdio: 'inherit',
  });
  const exited = once(proxy, 'exit');
  onTestFinished(() => proxy.kill() && exited);
  const http = clientOf(`http://127.0.0.1:${ports[8000]}`);
  const proxyLog = () => readFileSync(join(home, 'error.log'), 'utf8').replace(/.*Connection refused.*\n/g, '');
  await until(() => http.status('health/ready'), 200);
  return { http, grpc: grpcClientOf(`127.0.0.1:${ports[8001]}`), replicas, startReplica, proxyLog };
}

test('a header pins each sequence to one of the replicas', async () => {
  const { http, grpc, replicas } = await startCluster();
  const steps = {
    async http(id, index) {
      const body = JSON.stringify({
        inputs: [floats('x', 0)],
        parameters: { sequence_id: id, sequence_start: index === 0 },
      });
      return outputsOf(await http.post('/v2/models/counter/infer', body, { 'x-sequence-id': id }))[0].data[0];
    },
    async grpc(id, index) {
      const parameters = { sequence_id: { string_param: id }, sequence_start: { bool_param: index === 0 } };
      return floatOf(await grpc.infer(floatRequest('counter', 0, { parameters }), { 'x-sequence-id': id }));
    },
  };
  const run = async (step, id) => {
    for (let index = 0; index < 10; index++) expect(await step(id, index)).toBe(index + 1);
  };
  let before = [0, 0];
  for (const [name, step] of Object.entries(steps)) {
    await Promise.all(Array.from({ length: 40 }, (_, id) => run(step, `${name}-${id}`)));
    const open = await Promise.all(replicas.map((replica) => replica.metric('open_sequences')));
    const added = open.map((count, index) => count - before[index]);
    expect([added[0] + added[1], Math.min(...added) > 0]).toEqual([40, true]);
    before = open;
  }
});

test('a rolling restart under load loses no stateless request, over HTTP or gRPC', async () => {
  const { http, grpc, replicas, startReplica, proxyLog } = await startCluster();
  const senders = {
    http: async (value) => {
      const reply = await http.infer('echo', [floats('x', value)]);
      return reply.status === 200 ? reply.json.outputs[0].data[0] : reply.text;
    },
    grpc: async (value) => {
      const answer = await grpc.infer(floatRequest('echo', value));
      return answer.code ? answer.details : floatOf(answer);
    },
  };
  const lost = [];
  const sent = { http: 0, grpc: 0 };
  let isOver = false;
  const load = Object.entries(senders).flatMap(([name, send]) =>
    Array.from({ length: 8 }, async () => {
      while (!isOver) {
        const value = sent[name]++;
        const answer = await send(value);
        if (answer !== value) lost.push(`${name}: ${answer}`);
      }
    }),
  );
  const isInUse = (replica) => until(async () => (await replica.metric('nv_inference_count{model="echo"')) > 300, true);
  try {
    await Promise.all(replicas.map(isInUse));
    for (const index of [0, 1, 0, 1]) {
      expect(await replicas[index].stop()).toBe(0);
      expect(replicas[index].log()).not.toContain('Gave up');
      replicas[index] = await startReplica(index);
      await isInUse(replicas[index]);
    }
  } finally {
    isOver = true;
    await Promise.all(load);
  }
  console.log(`Sent ${sent.http} requests over HTTP and ${sent.grpc} over gRPC.`);
  expect(lost, proxyLog()).toEqual([]);
  expect(Math.min(sent.http, sent.grpc)).toBeGreaterThan(300);
});
