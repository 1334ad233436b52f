import { expect, test } from 'vitest';
import { runNode } from '../../helpers/index.js';

const PRELUDE = `
  const { decodeInferBody } = require('./dist/serve/http/codec.js');
  const { DEFAULT_LIMITS } = require('./dist/serve/protocol/limits.js');
  const inputs = [{ name: 'x', datatype: 'FP32', shape: [600000], data: Array(600000).fill(1) }];
  const newBody = () => Buffer.from(JSON.stringify({ inputs }));
  const decode = async (body = newBody()) =>
    (await decodeInferBody(body, undefined, DEFAULT_LIMITS, true)).inputs[0].data.length;`;

test('a large body is transferred to a thread, which does not keep the process alive once idle', async () => {
  const { code, stdout } = await runNode(`${PRELUDE}
    const body = newBody();
    console.log(await decode(body), body.length);
    setTimeout(() => process.exit(1), 5000).unref();`);
  expect({ code, stdout }).toEqual({ code: 0, stdout: '600000 0\n' });
});

test('the requests that wait behind crashed threads are still decoded', async () => {
  const { stdout } = await runNode(`${PRELUDE}
    const threads = [];
    process.on('worker', (thread) => threads.push(thread));
    await decode();
    const bodies = Array.from({ length: 6 }, newBody);
    const outcomes = Promise.allSettled(bodies.map(decode));
    void threads[0].terminate();
    console.log((await outcomes).map(({ status }) => status).join());`);
  expect(stdout).toBe(`rejected${',fulfilled'.repeat(5)}\n`);
});
