import { expect, onTestFinished, test, vi } from 'vitest';
import { spawnServer } from '../../scripts/serving.js';
import { answers, fileOf } from '../generate/support.js';
import { runNodeWith } from '../helpers/index.js';
import {
  clientOf,
  echo,
  entry,
  expectRefusal,
  file,
  floats,
  outputsOf,
  stepFiles,
  turns,
  until,
  writeTree,
} from '../serve/support.js';

async function run(args, env = {}) {
  const server = await spawnServer(args, env);
  onTestFinished(() => void server.child.kill('SIGKILL'));
  return { ...clientOf(server.url), ...server };
}

test('serves files by their stems on the loopback, and SIGTERM lets queued requests finish', async () => {
  const server = await run([file('echo'), file('busy'), '--device', 'cpu', '--max-delay-ms', '1500']);
  expect(server.url).toMatch('http://127.0.0.1:');
  const replies = Promise.all([server.infer('echo', [floats('x', 2)]), server.infer('busy', turns(3))]);
  const queued = (model) => server.metric(`queued_requests{model="${model}"`);
  await vi.waitFor(async () => expect([await queued('echo'), await queued('busy')]).toEqual([1, 1]), {
    timeout: 20_000,
    interval: 5,
  });
  expect(await server.stop()).toBe(0);
  expect((await replies).map((reply) => outputsOf(reply)[0].data)).toEqual([[2], [3]]);
});

test('a decoder generates, unless a method is named', async () => {
  const [{ prompt, tokens, text }] = answers.texts;
  const server = await run([fileOf('llama')]);
  const body = JSON.stringify({ text_input: prompt, max_tokens: tokens.length });
  expect((await server.post('/v2/models/llama/generate', body)).json.text_output).toBe(text);
  const plain = await run([fileOf('llama'), '--method', 'forward']);
  expect((await plain.send('/v2/models/llama')).json.inputs[0].name).toBe('tokens');
});

// The refusals are those of `load`, and so show that each flag has reached it.
test.each([
  [['--quantize', 'int8', '--no-optimize'], /quantize.*optimize/],
  [['--cuda-graphs', '--device', 'cpu,abacus'], /Cannot use "abacus"/],
])('%j go to load', async (flags, reason) => {
  await expect(run([file('scorer'), ...flags])).rejects.toThrow(reason);
});

test('every flag that the help lists is taken', async () => {
  const values = {
    method: 'forward',
    tensor: 'x=float32[-1,4]',
    device: 'cpu',
    dtype: 'float32',
    quantize: 'int8',
    host: '127.0.0.1',
    name: 'm',
    'load-model': 'm',
    cors: '*',
    threads: '1',
  };
  // These need files, or rule out --quantize, and have tests of their own.
  const apart = /^(help|tls-\w+|op-library|grad|no-optimize)$/;
  const { stdout: help } = await runNodeWith(['dist/cli/main.js', 'serve', '--help']);
  const flags = [...help.matchAll(/^ {2}--([\w-]+)( <)?/gm)]
    .filter(([, name]) => !apart.test(name))
    .flatMap(([, name, takesValue]) => (takesValue ? [`--${name}`, values[name] ?? '50000'] : [`--${name}`]));
  expect(flags).toEqual(expect.arrayContaining(['--check', '--quantize', '--cuda-graphs']));
  const { code, stdout, stderr } = await runNodeWith(['dist/cli/main.js', 'serve', file('scorer'), ...flags]);
  expect([code, stdout], stderr).toEqual([0, expect.stringContaining('0 of 1 check failed')]);
});

test('SIGHUP loads a new version, and the token comes from the environment', async () => {
  const folder = writeTree({ 'm/1/model.pt': { model: 'echo' } });
  const server = await run([folder], { LIBTORCH_NODE_TOKEN: 'sesame\n' });
  expectRefusal(await server.send('/v2'), 401);
  expect((await server.send('/v2', { headers: { authorization: 'Bearer sesame' } })).status).toBe(200);
  writeTree({ 'm/2/model.pt': { model: 'echo' } }, folder);
  server.child.kill('SIGHUP');
  await vi.waitFor(async () => expect((await server.send('/v2/models/m/versions/2/ready')).status).toBe(200), 20_000);
});

test.each([
  [[file('absent')], /exited with 1: .*absent\.pt/],
  [[file('echo'), file('pair'), '--name', 'both'], /exited with 1: .*one path/],
  [[file('echo'), '--tls-cert', file('echo')], /exited with 1: .*--tls-key/],
  [[file('echo'), '--load-model', 'other'], /exited with 1: .*no model "other"/],
  [[file('echo'), '--poll', 'often'], /exited with [12]: .*--poll/],
  [[file('echo'), '--device', 'abacus'], /exited with 1: .*abacus/s],
])('%j fails with the reason', async (args, reason) => {
  await expect(run(args)).rejects.toThrow(reason);
});

test('SIGTERM ends the process after --drain-ms, though a call cannot be stopped', async () => {
  const server = await run([file('tally'), '--name', 'm', '--drain-ms', '100', '--shared-state']);
  const replies = [1, 2].map(() => server.infer('m', turns(2 ** 40)).catch(() => 'cut'));
  await until(() => server.metric('queued_requests'), 1);
  expect([await server.stop(), ...(await Promise.all(replies))]).toEqual([0, 'cut', 'cut']);
  expect(server.log()).toMatch(/after 100 ms.*still running/);
});

test('--access-log writes JSON to stdout, and --exit-on-error stops at a bad model', async () => {
  const folder = writeTree({ 'm/1/model.pt': echo, 'bad/1/model.pt': 'broken' });
  await expect(run([folder, '--exit-on-error'])).rejects.toThrow(/exited with 1: .*"bad"/s);
  const server = await run([folder, '--access-log', '--strict-readiness', '--grpc-port', '0']);
  let written = '';
  server.child.stdout.on('data', (chunk) => {
    written += chunk;
  });
  await server.status('health/ready');
  await until(() => JSON.parse(written).status, 503);
  expect(server.grpcAddress).toMatch(/^127\.0\.0\.1:\d+$/);
});

test('--check passes a working repository, and names each fault of another', async () => {
  const check = (folder) => runNodeWith(['dist/cli/main.js', 'serve', '--check', folder]);
  const scorer = (name, from, to) => ({
    [`${name}/1/model.pt`]: { model: 'scorer' },
    [`${name}/config.pbtxt`]: `max_batch_size: 2 ${entry('input', 'x', from)} ${entry('output', 'y', to)}`,
  });
  const sound = { ...scorer('good', '4', '3'), 'loose.pt': echo };
  expect(await check(writeTree(sound))).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/ok +good.*\nok +loose.*not tried.*\n0 of 2/),
  });
  const { code, stdout } = await check(
    writeTree({
      ...sound,
      ...scorer('input', '5', '3'),
      ...scorer('output', '4', '2'),
      ...stepFiles('step', 'export default () => missing;', entry('input', 'x')),
      'blank/1/model.pt': echo,
      'blank/config.pbtxt': '',
      'broken/1/model.pt': 'broken',
    }),
  );
  expect([code, stdout.match(/(?<=^FAILED )\w+/gm)]).toEqual([1, ['blank', 'broken', 'input', 'output', 'step']]);
  expect(stdout).toMatch(/output version 1: .*\[1, 3\].*\[1, 2\]/);
});
