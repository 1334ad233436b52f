import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Batcher } from '../../dist/batching/batcher.js';
import { Tensor, tensor } from '../../dist/index.js';
import { exact, expectClose } from '../helpers/index.js';
import { collectWarnings, fakeTarget, times } from './support.js';

const DTYPES = ['float32', 'float64', 'float16', 'bfloat16', 'int8', 'int32', 'int64', 'uint8', 'bool'];

// A form is a declared type, together with the way in which requests fill it.
const leaf = fc.record({
  kind: fc.constant('tensor'),
  dtype: fc.constantFrom(...DTYPES),
  sizes: fc.array(fc.integer({ min: 1, max: 3 }), { maxLength: 2 }),
});
const { form } = fc.letrec((tie) => ({
  form: fc.oneof(
    { maxDepth: 3 },
    leaf,
    fc.record({
      kind: fc.constantFrom('tuple', 'namedtuple'),
      of: fc.array(tie('form'), { minLength: 1, maxLength: 3 }),
    }),
    fc.record({ kind: fc.constantFrom('dict', 'features', 'optional'), of: fc.tuple(tie('form')) }),
    fc.record({ kind: fc.constant('items'), of: fc.tuple(leaf) }),
    fc.record({ kind: fc.constantFrom('texts', 'int') }),
  ),
}));

function typeOf({ kind, of = [] }) {
  const inner = of.map(typeOf);
  if (kind === 'tuple') return { kind, elements: inner };
  if (kind === 'namedtuple') return { kind, name: 'Named', fields: inner.map((type, i) => ({ name: `f${i}`, type })) };
  if (kind === 'dict') return { kind, key: { kind: 'str' }, value: inner[0] };
  if (kind === 'optional') return { kind, element: inner[0] };
  return kind === 'tensor' || kind === 'int' ? { kind } : { kind: 'list', element: inner[0] ?? { kind: 'str' } };
}

function fill(shape, { rows, flag, seed }) {
  let state = seed;
  const random = (below) => {
    state = (state * 75 + 74) % 65537;
    return state % below;
  };
  const filled = ({ dtype }, sizes) => {
    const count = sizes.reduce((a, b) => a * b, 1);
    return tensor(
      times(count, () => random(dtype === 'bool' ? 2 : 100)),
      sizes,
      dtype,
    );
  };
  const make = (each) => {
    const [inner] = each.of ?? [];
    const makers = {
      tensor: () => filled(each, [rows, ...each.sizes]),
      tuple: () => each.of.map(make),
      namedtuple: () => each.of.map(make),
      dict: () =>
        Object.fromEntries((random(2) ? ['a', '__proto__'] : ['__proto__', 'a']).map((key) => [key, make(inner)])),
      features: () => [make(inner), make(inner)],
      optional: () => (flag ? null : make(inner)),
      items: () => times(rows, () => filled(inner, inner.sizes)),
      texts: () => times(rows, () => `t${random(9)}`),
      int: () => Number(flag),
    };
    return makers[each.kind]();
  };
  return [make(shape)];
}

/** Returns its argument, with `change` applied to each tensor. */
function echo(value, change) {
  if (value instanceof Tensor) return change(value);
  if (!value?.items) return typeof value === 'bigint' ? Number(value) : value;
  const items = value.items.map((item) => echo(item, change));
  const keys = value.keys ?? value.names;
  return keys ? Object.fromEntries(keys.map((key, i) => [key, items[i]])) : items;
}

const pick = (x, shape, from) =>
  new Tensor(
    x.dtype,
    shape,
    x.data.map((_, i) => x.data[from(i)]),
  );
const MODELS = {
  same: (x) => x,
  transposed: (x) => {
    const [rows, columns] = x.shape;
    return x.shape.length === 2 ? pick(x, [columns, rows], (i) => (i % rows) * columns + Math.floor(i / rows)) : x;
  },
  flattened: (x) => (x.shape.length > 0 ? pick(x, [x.data.length], (i) => i) : x),
  reversed: (x) => pick(x, x.shape, (i) => x.data.length - 1 - i),
};

const arrival = fc.record({
  rows: fc.integer({ min: 0, max: 4 }),
  flag: fc.boolean(),
  seed: fc.nat(65536),
  pause: fc.integer({ min: 0, max: 6 }),
});

test.each([true, 'results'])(
  'with verify: %s every caller gets its own answer, whatever the nesting and order',
  async (verify) => {
    collectWarnings();
    let requests = 0;
    let modelCalls = 0;
    const property = fc.asyncProperty(
      form,
      fc.constantFrom(...Object.keys(MODELS)),
      fc.array(arrival, { minLength: 2, maxLength: 24, size: 'max' }),
      fc.integer({ min: 1, max: 32 }),
      fc.integer({ min: 1, max: 3 }),
      async (shape, name, arrivals, maxBatchSize, concurrency) => {
        const type = typeOf(shape);
        const parameters = [{ name: 'x', type }];
        const target = fakeTarget((x) => echo(x, MODELS[name]), { parameters, returns: type, concurrency });
        const batcher = new Batcher(target, { maxBatchSize, verify });
        const calls = [];
        for (const each of arrivals) {
          calls.push(batcher.run(fill(shape, each)));
          for (let tick = 4; tick < each.pause; tick++) await null;
        }
        const alone = arrivals.map((each) => target.run(target.check(fill(shape, each), 'run', false)));
        expectClose(await Promise.all(calls), await Promise.all(alone), exact);
        await batcher.close();
        expect(target.retained).toBe(0);
        requests += arrivals.length;
        modelCalls += batcher.stats().modelCalls;
      },
    );
    await fc.assert(property, { seed: 20_261_225, numRuns: 300 });
    // A batcher that never merged would pass the property too.
    expect(modelCalls / requests).toBeLessThan(0.85);
  },
);
