import assert from 'node:assert/strict';
import { resolve } from 'node:path';
import { median, quantile } from '../../bench/support/report.js';
import { httpPost, keepBusy, spawnServer } from '../serving.js';

const MODEL = resolve(__dirname, '..', '..', 'models', 'serve', 'busy.pt');
const QUEUE = 16;
/** Turns of work that a request asks for: slow enough that one process can offer ten times too many. */
const TURNS = 200;
const MEBIBYTE = 2 ** 20;
const MAX_GROWTH = 64 * MEBIBYTE;

/** Offers the server ten times what it can answer. It must shed with 503, stay bounded, and recover. */
export async function soakServer(): Promise<void> {
  const server = await spawnServer([MODEL, '--device', 'cpu', '--max-batch-size', '1', '--max-queue-size', `${QUEUE}`]);
  const port = Number(new URL(server.url).port);
  const metric = async (name: string) => {
    const text = await (await fetch(`${server.url}/metrics`)).text();
    return Number(new RegExp(`^${name}\\S* (\\S+)$`, 'm').exec(text)?.[1]);
  };
  try {
    const before = await offer(port, QUEUE / 2, 3000);
    assert.equal(before.shed, 0, 'The server shed requests below its capacity.');

    const rounds = [];
    for (let round = 0; round < 6; round++) {
      const outcome = await offer(port, 10 * QUEUE, 5000, 11 * before.answeredPerSecond);
      rounds.push({ ...outcome, resident: await metric('process_resident_memory_bytes') });
    }
    const after = await offer(port, QUEUE / 2, 3000);

    const offered = median(rounds.map(({ offeredPerSecond }) => offeredPerSecond));
    const answered = median(rounds.map(({ answeredPerSecond }) => answeredPerSecond));
    const resident = rounds.map((round) => round.resident);
    console.log(`server: capacity ${before.answeredPerSecond.toFixed(0)}/s, p99 ${before.p99.toFixed(0)} ms`);
    console.log(
      `server: offered ${offered.toFixed(0)}/s, answered ${answered.toFixed(0)}/s with p99 at most ` +
        `${Math.max(...rounds.map(({ p99 }) => p99)).toFixed(0)} ms, shed ${rounds.reduce((sum, { shed }) => sum + shed, 0)} with 503`,
    );
    console.log(`server: resident ${resident.map((bytes) => (bytes / MEBIBYTE).toFixed(0)).join(', ')} MiB`);
    console.log(`server: afterwards ${after.answeredPerSecond.toFixed(0)}/s, p99 ${after.p99.toFixed(0)} ms`);

    assert(offered >= 10 * before.answeredPerSecond, 'This machine could not offer ten times the capacity.');
    assert(
      rounds.every(({ shed, answeredPerSecond }) => shed > 0 && answeredPerSecond > 0),
      'It must both shed and answer.',
    );
    assert(Math.max(...resident) - (resident[0] as number) < MAX_GROWTH, 'Resident memory kept growing.');
    assert.equal(after.shed, 0, 'The server still shed requests after the overload.');
    assert(after.answeredPerSecond > before.answeredPerSecond / 2, 'The server did not recover its speed.');
    assert.equal(await metric('libtorch_node_queued_requests'), 0);
    assert.equal(await server.stop(), 0, server.log());
  } finally {
    server.child.kill('SIGKILL');
  }
}

/** Sends requests at a fixed rate, or else as fast as they are answered. Each answer must be its caller's own, or 503. */
async function offer(port: number, connections: number, milliseconds: number, perSecond = Infinity) {
  const latencies: number[] = [];
  const start = performance.now();
  let sent = 0;
  let shed = 0;
  const seconds = await keepBusy({ port, connections, milliseconds }, async (send) => {
    const id = `${sent++}`;
    const wait = start + (1000 * Number(id)) / perSecond - performance.now();
    if (wait > 0) await new Promise((wake) => setTimeout(wake, wait));
    const data = [TURNS + (Number(id) % 7)];
    const document = { id, inputs: [{ name: 'turns', datatype: 'INT64', shape: [1], data }] };
    const asked = performance.now();
    const { status, body } = await send(httpPost('/v2/models/busy/infer', JSON.stringify(document)));
    if (status === 503) return void shed++;
    assert.equal(status, 200, body.toString());
    const answer = JSON.parse(body.toString());
    assert.deepEqual([answer.id, answer.outputs[0].data], [id, data]);
    latencies.push(performance.now() - asked);
  });
  return {
    shed,
    offeredPerSecond: sent / (milliseconds / 1000),
    answeredPerSecond: latencies.length / seconds,
    p99: quantile(latencies, 0.99),
  };
}
