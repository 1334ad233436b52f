// How long the liveness route takes while the server reads and writes large JSON.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect } from 'node:net';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { httpPost, keepBusy, spawnServer } from '../../scripts/serving.js';
import { duration, median, printTable, quantile } from '../support/report.js';

const ECHO = resolve(__dirname, '..', '..', 'models', 'serve', 'echo.pt');
const SHAPE = [8, 3, 224, 224];
const PROBE = Buffer.from('GET /v2/health/live HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n');
const ROUNDS = 3;

/** The answer is dropped as it comes, so that this process stays free to time the probes. */
async function post(port: number, request: Buffer): Promise<void> {
  const socket = connect(port, '127.0.0.1');
  socket.write(request);
  const [first] = await once(socket, 'data');
  assert.match(first.toString('latin1', 0, 12), / 200$/);
  await once(socket.resume(), 'close');
}

/** Four requests at once, each of which is echoed in JSON. */
export async function measureLiveness(): Promise<void> {
  const data = Array.from({ length: SHAPE.reduce((a, b) => a * b) }, (_, index) => Math.fround(Math.sin(index)));
  const body = JSON.stringify({ inputs: [{ name: 'x', datatype: 'FP32', shape: SHAPE, data }] });
  const request = httpPost('/v2/models/echo/infer', body, { Connection: 'close' });
  const server = await spawnServer([ECHO, '--device', 'cpu']);
  const port = Number(new URL(server.url).port);
  const latencies: number[] = [];
  const start = performance.now();
  try {
    for (let round = 0; round < ROUNDS; round++) {
      let isOver = false;
      const large = Promise.all([1, 2, 3, 4].map(() => post(port, request))).finally(() => {
        isOver = true;
      });
      const probe = async () => {
        while (!isOver) {
          await keepBusy({ port, connections: 1, milliseconds: 100 }, async (send) => {
            const asked = performance.now();
            assert.equal((await send(PROBE)).status, 200);
            latencies.push(performance.now() - asked);
            await sleep(5);
          });
        }
      };
      await Promise.all([large, probe()]);
    }
  } finally {
    await server.stop();
  }
  const figures = [
    (performance.now() - start) / ROUNDS,
    median(latencies),
    quantile(latencies, 0.99),
    Math.max(...latencies),
  ];
  printTable(
    ['Large JSON', 'All four answered in', 'Liveness p50', 'p99', 'Slowest'],
    [[`4 × [${SHAPE.join(', ')}]`, ...figures.map(duration)]],
  );
}
