// Arbitrary input to a generator, and arbitrary files for the command line.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { readRequests } from '../../dist/cli/run/requests.js';
import { load } from '../../dist/index.js';
import { answers, fileOf, idsFor, open, read } from '../generate/support.js';
import { modelPath, temporaryFolder } from '../helpers/index.js';
import { start } from '../serve/support.js';
import { check, runs, settle } from './support.js';

const anything = fc.anything({
  maxDepth: 2,
  withBigInt: true,
  withTypedArray: true,
  withMap: true,
  stringUnit: 'binary',
});
const messages = fc.array(fc.record({ role: fc.string(), content: fc.string({ unit: 'binary' }) }), { maxLength: 3 });
const ids = fc.array(fc.integer({ min: -1, max: 301 }), { maxLength: 20 });
const mostly = (usual) => fc.oneof({ arbitrary: usual, weight: 8 }, anything);
const some = (fields) => fc.record(fields, { requiredKeys: [] });

test.each(['llama', 't5'])(
  '%s answers or refuses any prompt and options, and its other callers never notice',
  async (name) => {
    const { lm } = await open(name);
    const bystander = { ...answers[name][3], tokens: answers[name][3].tokens.slice(0, 4) };
    const options = some({
      temperature: mostly(fc.double({ min: 0 })),
      topK: mostly(fc.maxSafeNat()),
      topP: mostly(fc.double({ min: 0, max: 1 })),
      seed: mostly(fc.bigInt()),
      stop: mostly(fc.array(fc.oneof(fc.string(), fc.nat(300)))),
    });
    const property = fc.asyncProperty(
      mostly(fc.oneof(ids, messages, fc.string({ unit: 'binary' }))),
      options,
      async (prompt, given) => {
        const [{ value, error }, others] = await Promise.all([
          settle(read(lm.generate(prompt, { ...given, maxTokens: 3 }))),
          idsFor(lm, bystander),
        ]);
        if (error) expect(error.code).toBe('ERR_TORCH_ARGUMENT');
        else expect(value.ids.filter((id) => !(id >= 0 && id < 300))).toEqual([]);
        expect(others).toEqual(bystander.tokens);
      },
    );
    await check(property, Math.min(runs, 10_000));
  },
);

test('the generate routes answer any JSON with 200 or 400', async () => {
  const server = await start(fileOf('llama'));
  const json = fc.jsonValue({ maxDepth: 2 });
  const names = [
    'text_input',
    'input_ids',
    'messages',
    'stop',
    'top_k',
    'seed',
    'id',
    'parameters',
    'sampling_parameters',
    '__proto__',
  ];
  const fields = fc.array(fc.tuple(fc.constantFrom(...names), fc.oneof(json, fc.string(), ids, messages)), {
    maxLength: 3,
  });
  const property = fc.asyncProperty(fc.constantFrom('generate', 'generate_stream'), fields, async (route, entries) => {
    const { status, text } = await server.post(
      `/v2/models/llama/${route}`,
      JSON.stringify({ ...Object.fromEntries(entries), max_tokens: 2 }),
    );
    expect([200, 400], text).toContain(status);
  });
  await check(property, Math.min(runs, 10_000));
});

test('any text is read as requests, or refused', async () => {
  const quiet = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  onTestFinished(() => quiet.mockRestore());
  await using model = await load(modelPath('values/ranker_traced'));
  const file = join(temporaryFolder(), 'input');
  const pieces = fc.constantFrom(
    ...'user dense id 1 0,5 [1,2,3] [ ] { } " \\ , ; \t \n \r\n \xff \0 inputs'.split(' '),
    ' ',
  );
  const property = fc.asyncProperty(
    fc.constantFrom('', 'id,user,dense\n', 'user;dense\n'),
    fc.array(pieces, { size: 'medium' }),
    async (header, rest) => {
      writeFileSync(file, header + rest.join(''), 'latin1');
      const readAll = async () => {
        for await (const call of readRequests([file], model.method('forward'))) {
          await settle('error' in call ? Promise.reject(call.error) : model.run(call.request));
        }
      };
      await settle(readAll());
    },
  );
  await check(property);
});
