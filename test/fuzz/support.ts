import { inspect } from 'node:util';
import fc from 'fast-check';
import { TorchError, tensor } from '../../dist/index.js';

export const runs = Number(process.env.FUZZ_RUNS ?? 300);
const seed = Number(process.env.FUZZ_SEED ?? 20_260_101);

export const check = (property, numRuns = runs) => fc.assert(property, { numRuns, seed });

/** `{ value }`, or `{ error }` for a TorchError. Anything else that is thrown fails the test. */
export function attempt(action) {
  try {
    return { value: action() };
  } catch (thrown) {
    return refusal(thrown);
  }
}

export const settle = (promise: Promise<unknown>) => promise.then((value) => ({ value }), refusal);

function refusal(thrown) {
  if (thrown instanceof TorchError) return { error: thrown };
  throw new Error(`Not a TorchError: ${inspect(thrown)}`);
}

function revoked(target = {}) {
  const { proxy, revoke } = Proxy.revocable(target, {});
  revoke();
  return proxy;
}

function throwing(thrown: unknown) {
  return () => {
    throw thrown;
  };
}

const withGetter = (target, key, thrown) =>
  Object.defineProperty(target, key, { enumerable: true, get: throwing(thrown) });
const trapped = (target) => new Proxy(target, new Proxy({}, { get: () => throwing(new Error('trap')) }));

function altered<T>(value: T, alter: (value: T) => unknown): T {
  alter(value);
  return value;
}

const transfer = ({ buffer }) => structuredClone(buffer, { transfer: [buffer] });
const resizable = () => new ArrayBuffer(16, { maxByteLength: 64 });

/** Makers of values that no declared type accepts. They go by name, since some cannot even be printed. */
export const POISONS = {
  symbol: () => Symbol('s'),
  function: () => () => 1,
  promise: () => Promise.resolve(1),
  'bigint beyond 64 bits': () => 2n ** 70n,
  'half a surrogate pair': () => '\ud800',
  'revoked proxy': () => revoked(),
  'revoked proxy of an array': () => revoked([]),
  'proxy whose traps throw': () => trapped({}),
  'proxy of an array whose traps throw': () => trapped([1]),
  'proxy of a typed array': () => new Proxy(new Float32Array(2), {}),
  'proxy of an endless array': () => new Proxy([], { get: (_, key) => (key === 'length' ? 2 ** 40 : 1) }),
  'heir of a revoked proxy': () => Object.create(revoked()),
  'getter that throws': () => withGetter({}, 'x', new Error('getter')),
  'item that throws': () => withGetter([], 0, new Error('getter')),
  'getter that throws nothing': () => withGetter({}, 'x', undefined),
  'getter that throws a revoked proxy': () => withGetter({}, 'x', revoked()),
  'getter that throws an unreadable error': () => withGetter({}, 'x', withGetter(new Error(), 'message', 1)),
  'array in itself': () => altered<unknown[]>([], (array) => array.push(array)),
  'object in itself': () => altered({}, (object) => Object.assign(object, { x: object })),
  'Map in itself': () => altered(new Map(), (map) => map.set('x', map)),
  'deep nesting': () => Array.from({ length: 100 }).reduce((inner) => [inner], 1),
  'huge sparse array': () => new Array(2 ** 32 - 1),
  'detached array': () => altered(new Float32Array(2), transfer),
  'array beyond its shrunk buffer': () =>
    altered(new Float32Array(resizable(), 0, 4), (array) => array.buffer.resize(4)),
  'detached tensor': () => altered(tensor([1, 2]), ({ data }) => transfer(data)),
  'disposed tensor': () => altered(tensor([1]), (each) => each.dispose()),
  'tensor with other data': () => Object.assign(tensor([1, 2, 3]), { data: new Uint8Array(3) }),
  'tensor with another dtype': () => Object.assign(tensor([1]), { dtype: 'constructor' }),
  'tensor with another shape': () => Object.assign(tensor([1]), { shape: [2 ** 32, 2 ** 32] }),
  'heir of a tensor': () => Object.create(Object.getPrototypeOf(tensor(1))),
  'heir of AbortSignal': () => Object.create(AbortSignal.prototype),
  'foreign tensor that overflows': () => ({ dims: [2 ** 32, 2 ** 32], type: 'float32', data: revoked() }),
};

/** Makers of values that are odd, but right somewhere. */
const ODDITIES = {
  'shared array': () => new Float32Array(new SharedArrayBuffer(8)),
  'array that follows its buffer': () => altered(new Int32Array(resizable()), (array) => array.buffer.resize(64)),
  'array that lies about its length': () => Object.defineProperty(new Float32Array(2), 'length', { value: 5000 }),
  'array that lies about its size': () => Object.defineProperty(new Float32Array(2), 'byteLength', { value: 0 }),
  'tensor with negative sizes': () => Object.assign(tensor([1]), { shape: [-1, -1] }),
  'tensor with fractional sizes': () => Object.assign(tensor([1]), { shape: [0.5, 2] }),
  'foreign tensor': () => ({ dims: [1, 2], type: 'int64', data: new BigInt64Array(2) }),
  'empty tensor': () => tensor([], [3, 0]),
  tensor: () => tensor([[1, 2]]),
  buffer: () => Buffer.from([255, 0]),
  date: () => new Date(0),
  holes: () => new Array(3),
};

const MAKERS = { ...POISONS, ...ODDITIES };
const key = fc.constantFrom('x', 'a', '0', '-1', '0.5', 'true', '__proto__', 'then', 're', 'im', 'corners', 'label');
const plain = fc.oneof(
  fc.integer({ min: -3, max: 3 }),
  fc.double(),
  fc.bigInt(),
  fc.boolean(),
  key,
  fc.constantFrom(null, undefined),
);

/** A recipe for `cook`: any tree of plain, odd and poisonous values. */
export const { recipe } = fc.letrec((tie) => ({
  recipe: fc.oneof(
    { maxDepth: 4 },
    fc.record({ plain }),
    fc.record({ made: fc.constantFrom(...Object.keys(MAKERS)) }),
    fc.record({ items: fc.array(tie('recipe'), { maxLength: 3 }), proxied: fc.boolean() }),
    fc.record({ entries: fc.array(fc.tuple(key, tie('recipe')), { maxLength: 3 }), asMap: fc.boolean() }),
  ),
}));

export function cook({ plain, made, items, proxied, entries, asMap }) {
  if (made) return MAKERS[made]();
  if (items) return proxied ? new Proxy(items.map(cook), {}) : items.map(cook);
  if (!entries) return plain;
  const pairs = entries.map(([name, item]) => [name, cook(item)]);
  return asMap ? new Map(pairs) : Object.fromEntries(pairs);
}
