// A model with random weights and a high temperature tries whatever the grammar allows. Ajv judges the results.
import Ajv from 'ajv/dist/2020.js';
import addFormats from 'ajv-formats';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { tokenizer } from '../../dist/generate/index.js';
import { isSet } from '../../dist/generate/schema/bitmask.js';
import { Constraint } from '../../dist/generate/schema/constraint.js';
import { numbersWithin } from '../../dist/generate/schema/ranges.js';
import { expectError } from '../helpers/index.js';
import { answers, idsFor, open, read } from './support.js';

const ajv = addFormats(new Ajv({ strict: false }));
const short = { type: 'string', maxLength: 4 };
const tagged = (kind, more = {}) => ({
  type: 'object',
  properties: { kind: { const: kind }, ...more },
  required: ['kind'],
});

const SCHEMAS = [
  true,
  { type: 'string' },
  { type: 'string', minLength: 2, maxLength: 3 },
  { type: 'string', minLength: 5 },
  { anyOf: [{ maxLength: 1 }, { minLength: 7, maxLength: 13 }, { pattern: '^a{3}$' }] },
  { type: 'number' },
  { type: 'integer', minimum: -5, maximum: 130 },
  { type: 'number', minimum: 0, maximum: 1 },
  { exclusiveMinimum: 0.5, exclusiveMaximum: 0.503 },
  { type: ['boolean', 'null'] },
  { enum: ['a"b', 'é\n\\', '🙂', '\u0001', 1, { a: [1] }] },
  { type: 'string', enum: ['a', 1] },
  { type: 'string', pattern: '^(a|\\d{2})[^x]?.\\.(?:é|)\\s$' },
  { type: 'string', pattern: '^[\\u4e00-\\u9fa5]\\p{Lu}é[à-ÿ]$' },
  ...['date', 'time', 'date-time', 'uuid', 'ipv4', 'email'].map((format) => ({ type: 'string', format })),
  { type: 'array', items: { type: 'boolean' }, minItems: 2, maxItems: 3 },
  { type: 'array', prefixItems: [{ type: 'null' }, short], items: false },
  { type: 'array', maxItems: 0 },
  {
    type: 'object',
    properties: { 'a"\\b': short, b: false, c: { type: 'null' } },
    required: ['c', 'd'],
    additionalProperties: short,
  },
  { type: 'object', propertyNames: { pattern: '^[ab]$' }, additionalProperties: { type: 'null' } },
  { oneOf: [tagged('a', { size: { type: 'integer', minimum: 0, maximum: 9 } }), tagged('b'), { type: 'null' }] },
  {
    $defs: { list: { anyOf: [{ type: 'null' }, tagged(1, { next: { $ref: '#/$defs/list' } })] } },
    $ref: '#/$defs/list',
  },
];

test('every finished text fits its schema, and callers with unlike schemas share steps', async () => {
  const { lm, model } = await open('llama', { maxBatchSize: 64 });
  // Otherwise a text would seldom end within the context.
  const logitBias = new Map([...'"@.]}'].map((mark) => [tokenizer(model).encode(mark)[0], 8]));
  const plain = idsFor(lm, answers.llama[4]);
  const drawAll = async (schema) => {
    const options = (seed) => ({ schema, seed, logitBias, temperature: 4, topK: 0, beams: seed === 0 ? 2 : 1 });
    const made = await Promise.all(Array.from({ length: 16 }, (_, seed) => read(lm.generate([5], options(seed)))));
    const texts = made.filter(({ reason }) => reason === 'end').map(({ text }) => text);
    expect(texts.length, JSON.stringify(schema)).toBeGreaterThan(2);
    const misfits = texts.filter((text) => !ajv.validate(schema, JSON.parse(text)));
    expect(texts.filter((text) => text.includes('\ufffd'))).toEqual([]);
    expect(misfits, JSON.stringify(schema)).toEqual([]);
  };
  await Promise.all(SCHEMAS.map(drawAll));
  expect(await plain).toEqual(answers.llama[4].tokens);
  expect(Math.max(...Object.keys(lm.stats().batchSizes).map(Number))).toBeGreaterThan(16);
});

test.each([
  [{ type: 'string', minLength: 1 }, 'the cat sat "on" 東京'],
  [{ type: 'string', minLength: 11, maxLength: 11 }, 'the cat é\n🙂'],
  [{ type: 'string', maxLength: 700 }, 'the old red barn '.repeat(41)],
  [{ type: 'string', pattern: '^[a-z ]+é$' }, 'the cat é'],
  [{ type: 'number', minimum: -1, maximum: 1 }, -0.25],
])('%j allows each token of a value that fits', async (schema, value) => {
  const { model } = await open('llama');
  const ids = tokenizer(model).encode(JSON.stringify(value));
  const constraint = new Constraint(model.extraFiles['tokenizer.json'], schema, [1]);
  const masks = await constraint.allowedAfter([...ids, 1].map((_, at) => ids.slice(0, at)));
  expect([...ids, 1].filter((id, at) => !isSet(masks[at], id))).toEqual([]);
});

test("a range's grammar has exactly the numbers that Ajv accepts", () => {
  const bound = fc.oneof(
    fc.integer({ min: -1200, max: 1200 }),
    fc.integer({ min: -1200, max: 1200 }).map((x) => x / 100),
  );
  const bounds = fc.record(
    { minimum: bound, maximum: bound, exclusiveMinimum: bound, exclusiveMaximum: bound },
    { requiredKeys: [] },
  );
  const property = fc.property(bounds, fc.boolean(), fc.array(bound), (schema, isInteger, others) => {
    const source = numbersWithin(schema, isInteger).join('|').replaceAll('"."', '\\.').replace(/[" ]/g, '');
    const fits = ajv.compile({ ...schema, type: isInteger ? 'integer' : 'number' });
    const near = Object.values(schema).flatMap((each) => [-1, -0.01, 0, 0.01, 1].map((step) => each + step));
    for (const value of [...near, ...others].map((each) => Number(each.toFixed(2)) + 0)) {
      expect(new RegExp(`^(${source})$`).test(String(value)), `${value}`).toBe(fits(value));
    }
  });
  fc.assert(property, { seed: 20, numRuns: 200 });
});

test('a schema wins over bans and a minimum length, and works without an end token', async () => {
  const options = { schema: { const: 'aaaa' }, noRepeatNgramSize: 1, minTokens: 50 };
  for (const endTokens of [undefined, []]) {
    const { lm } = await open('llama', { endTokens });
    expect(await read(lm.generate([5], options))).toMatchObject({ text: '"aaaa"', reason: 'end' });
  }
});

const nested = (depth, wrap) => Array.from({ length: depth }).reduce(wrap, {});

test('what cannot be enforced is refused by its place, and the next schema works', async () => {
  const { lm } = await open('llama');
  for (const [schema, message] of [
    ['{}', 'a JSON Schema'],
    [{ properties: { a: { type: 'integer', multipleOf: 3 } } }, 'options.schema.properties.a.multipleOf'],
    [{ type: 'array', uniqueItems: true }, 'uniqueItems'],
    [{ not: {} }, 'schema.not'],
    [{ enum: ['a', 'bb'], minLength: 2 }, 'beside enum'],
    [{ allOf: [{}, {}] }, 'allOf'],
    [{ oneOf: [{ type: 'integer' }, { type: 'number' }] }, 'Use anyOf'],
    [{ type: 'string', pattern: '(?=a)b' }, '(?= cannot'],
    [{ type: 'string', pattern: '(a)\\1' }, '\\1 cannot'],
    [{ type: 'string', pattern: 'a^b' }, '^ cannot'],
    [{ type: 'string', pattern: '(' }, 'pattern'],
    [{ type: 'string', format: 'iri' }, 'not one of date'],
    [{ type: 'integer', minimum: 0.2, maximum: 0.8 }, 'no value fits'],
    [{ type: 'text' }, 'no type'],
    [{ $ref: 'other.json' }, 'no place in this schema'],
    [{ enum: Array.from({ length: 20_000 }, (_, index) => index) }, 'too large'],
    [nested(40, (inner) => ({ anyOf: [inner] })), 'nests more'],
    [nested(30, (inner) => ({ anyOf: [inner, inner] })), 'too large'],
  ]) {
    await expectError(read(lm.generate([5], { schema })), { code: 'ERR_TORCH_ARGUMENT', message });
  }
  await expectError(read((await open('own')).lm.generate([5], { schema: {} })), {
    code: 'ERR_TORCH_ARGUMENT',
    message: 'no tokenizer',
  });
  expect((await read(lm.generate([5], { schema: { type: 'null' } }))).text).toBe('null');
});
