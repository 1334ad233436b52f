// Calls operators with arguments of the right types that make no sense together. The test watches this process.
// Usage: SEED CALLS_FOR_EACH_OVERLOAD LOG NAME... The log holds the latest call.
const { openSync, writeSync } = require('node:fs');
const { inspect } = require('node:util');
const { configure, ops, TorchError, tensor } = require('../../dist/index.js');
const { isFixed, overloadsOf } = require('../../dist/ops/overloads.js');

const [seed, calls, log, ...names] = process.argv.slice(2);
let state = Number(seed);
const random = () => {
  state = (Math.imul(state, 1103515245) + 12345) >>> 0;
  return (state >>> 8) / 2 ** 24;
};
const pick = (items) => items[Math.floor(random() * items.length)];
const several = (count, make) => Array.from({ length: count }, make);

const WILD = [-1, -2, -7, 0, 0, 5, 33, 2 ** 45, -(2 ** 45), 2n ** 63n - 1n, -(2n ** 63n)];
const WORDS =
  'mean sum none max amax prod constant reflect circular same valid floor trunc tanh L ij fro linear ortho reduced left i,i ij,jk'.split(
    ' ',
  );
const INTEGERS = /ind(ex|ices)|offsets|target|pivots|lengths|sorter|repeats|batch_sizes/;

/** Most of a call agrees on its sizes and dtype, or the first check would turn nearly all of them away. */
function makeCall({ parameters }) {
  const [rank, size, care] = [pick([1, 2, 2, 3, 4, 5]), pick([1, 2, 3]), pick([0.6, 0.85, 0.95])];
  const dtype = pick(['float32', 'float32', 'float32', 'float64', 'int64', 'int32', 'bfloat16', 'complex64', 'uint8']);
  const mostly = (usual, others) => (random() < care ? usual : pick(others));
  const integer = () => mostly(pick([0, 1, 1, size]), WILD);
  const makeTensor = (name) => {
    const own = mostly(
      INTEGERS.test(name) ? pick(['int64', 'int64', 'int32']) : /mask|cond/.test(name) ? 'bool' : dtype,
      ['int64', 'bool', 'float32', 'float16'],
    );
    const shape = several(random() < 0.5 ? rank : pick([0, 1, 1, 2, 2, 3]), () => mostly(size, [0, 1, 2, 4, 12]));
    const element = () => {
      if (own === 'bool') return random() < 0.5;
      if (own === 'uint8') return pick([0, 1, 255]);
      if (own === 'int32') return mostly(pick([0, 1]), [-1, 2 ** 30, -(2 ** 31)]);
      return own === 'int64' ? integer() : mostly(random(), [Number.NaN, Infinity, -1e30, 1e9, 0, -3]);
    };
    return tensor(
      several(
        shape.reduce((a, b) => a * b, 1),
        element,
      ),
      shape,
      own,
    );
  };
  const make = (parameter, type) => {
    if (type.kind === 'optional') return random() < 0.3 ? null : make(parameter, type.element);
    if (type.kind === 'list')
      return several(mostly(parameter.repeats || pick([1, 2, 2, rank]), [0, 1, 3, 4, 6]), () =>
        make(parameter, type.element),
      );
    if (parameter.enumeration === 'dtype') return mostly(dtype, ['bool', 'float16', 'int8', 'uint16']);
    const fraction = () => mostly(pick([0.5, 1, 2]), [0, -1, Number.NaN, Infinity, 1e30]);
    const makers = {
      tensor: () => makeTensor(parameter.name),
      int: integer,
      float: fraction,
      scalar: () => pick([integer, fraction])(),
      bool: () => random() < 0.5,
      str: () => pick(WORDS),
      device: () => 'cpu',
    };
    return makers[type.kind]();
  };
  const given = parameters.filter((each) => !isFixed(each) && (!each.hasDefault || random() < 0.5));
  return Object.fromEntries(given.map((each) => [each.name, make(each, each.type)]));
}

configure({ threads: 1 });
process.emitWarning = () => {};
const file = openSync(log, 'w');
let answered = 0;
for (const name of names) {
  for (const overload of overloadsOf(name)) {
    for (let call = 0; call < calls; call++) {
      const keywords = makeCall(overload);
      writeSync(file, `${name} ${inspect(keywords, { breakLength: Infinity })}`.padEnd(1500).slice(0, 1500), 0);
      try {
        ops[name](keywords);
        answered++;
      } catch (error) {
        if (!(error instanceof TorchError)) throw error;
      }
    }
  }
}
console.log(answered);
