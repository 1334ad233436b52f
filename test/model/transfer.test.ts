import { expect, test } from 'vitest';
import { runNode } from '../helpers/index.js';

// Node 22 and later refuse to transfer an external buffer. Node 20 would copy it, and leave the buffer attached.
test("a worker's large result can be transferred", async () => {
  const { stdout, stderr } = await runNode(`
    const worker = new worker_threads.Worker(\`
      const { parentPort, workerData: [entry, file] } = require('node:worker_threads');
      const { load, ops } = require(entry);
      load(file, { device: 'cpu' }).then(async (model) => {
        const results = [await model.method('cast').call(ops.ones([1 << 20]), null, 1), ops.ones([1 << 20]).add(2)];
        const buffers = results.map(({ data }) => data.buffer);
        parentPort.postMessage(buffers, buffers);
        parentPort.postMessage(buffers.map(({ byteLength }) => byteLength));
      });\`, { eval: true, workerData: [path.resolve('dist/index.js'), modelPath('sequences/dice')] });
    const messages = [];
    worker.on('message', (message) => messages.push(message));
    await events.once(worker, 'exit');
    console.log(JSON.stringify([messages[0].map((buffer) => new Float32Array(buffer).at(-1)), messages[1]]));`);
  expect(JSON.parse(stdout || 'null'), stderr).toEqual([
    [2, 3],
    [0, 0],
  ]);
});
