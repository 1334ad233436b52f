// Steps of a random program for the elementwise loop, and for the operators that have a version of our own.
import type { Program } from './programs.js';

const list = (items: unknown[]) => `[${items.join(', ')}]`;
const flag = (value: unknown) => (value ? 'True' : 'False');

/** Functions of `$` that neither magnify a rounding error much nor overflow. */
const TAME = [
  ...['relu', 'relu6', 'silu', 'sigmoid', 'tanh', 'hardswish', 'hardsigmoid', 'mish', 'selu', 'elu', 'gelu', 'softplus']
    .concat('abs', 'neg', 'erf', 'leaky_relu')
    .map((name) => `torch.${name}($)`),
  ...['relu_', 'silu_', 'tanh_', 'neg_'].map((name) => `torch.${name}(torch.clone($))`),
  'torch.clamp($, -0.25, 0.3)',
  'torch.clamp($, None, 0.1)',
  'torch.clamp_min($, 0)',
  'torch.rsub($, 1, 2)',
  'torch.exp(torch.neg(torch.abs($)))',
  'torch.log1p(torch.abs($))',
  ...['log', 'sqrt', 'rsqrt', 'reciprocal'].map((name) => `torch.${name}(torch.add(torch.abs($), 1))`),
  ...[2, 3].map((power) => `torch.pow(torch.tanh($), ${power})`),
  ...[-2, -1, -0.5, 0.5, 1.5].map((power) => `torch.pow(torch.add(torch.abs($), 1), ${power})`),
];

/** Some operators on operands that broadcast, of which some work in place and some are not float32. */
function elementwiseTree(p: Program) {
  const first = p.operand();
  const { shape } = first;
  const smaller = () => shape.map((size) => (p.below(2) ? size : 1)).slice(p.below(3));
  const operands = [
    () => p.like(first).name,
    () => p.weight(smaller()),
    () => `torch.sigmoid(torch.mean(${first.name}, [${p.below(4)}], True))`,
    () => `torch.permute(${p.weight(shape.toReversed())}, [3, 2, 1, 0])`,
    () => `torch.sum(torch.slice(torch.flatten(${first.name}), 0, 0, 1))`,
    () => `ops.prim.NumToTensor(torch.div(torch.size(x, 0), 4))`,
  ];
  const other = () => p.pick(operands)();
  const flags = () => `torch.gt(${p.weight(smaller())}, 0)`;
  const forms = [
    (x) => p.pick(TAME).replaceAll('$', x),
    (x) => p.pick(TAME).replaceAll('$', x),
    (x) => `torch.${p.pick(['add', 'sub', 'mul', 'maximum', 'minimum'])}(${x}, ${other()})`,
    (x) => `torch.${p.pick(['add', 'sub', 'mul'])}(${other()}, ${x})`,
    (x) => `torch.${p.pick(['add_', 'mul_', 'sub_'])}(torch.mul(${x}, 0.5), ${other()})`,
    (x) => `torch.add(${x}, ${other()}, alpha=-0.5)`,
    (x) => `torch.div(${x}, torch.add(torch.abs(${other()}), 1))`,
    (x) => `torch.div(${x}, torch.size(x, 0))`,
    (x) => `torch.where(${flags()}, ${x}, ${p.pick([other(), '0.5'])})`,
    (x) => `torch.masked_fill(${x}, ${flags()}, -2)`,
    (x) => `torch.prelu(${x}, ${p.weight([p.pick([shape[1], 1])])})`,
    (x) => `torch.to(torch.mul(torch.to(${x}, 7), 0.5), 6)`,
    (x) =>
      `torch.batch_norm(${x}, ${[0, 0, 0, 2].map((offset) => p.weight([shape[1]], { offset }))}, False, 0.1, 1e-05, True)`,
  ];
  for (let left = 1 + p.below(4), { name } = first; left > 0; left--) name = p.define(p.pick(forms)(name), shape).name;
}

function joining(p: Program) {
  const first = p.operand();
  const { name, shape } = first;
  const axis = p.below(4);
  const parts = [name, p.weight(shape.with(axis, 3)), p.like(first).name];
  if (p.below(2))
    return void p.define(`torch.cat(${list(parts)}, ${axis - 4 * p.below(2)})`, shape.with(axis, 2 * shape[axis] + 3));
  const stacked = `torch.stack([${name}, ${parts[2]}], ${axis + p.below(2)})`;
  p.define(`torch.flatten(${stacked}, ${axis}, ${axis + 1})`, shape.with(axis, 2 * shape[axis]));
}

function moving(p: Program) {
  const { name, shape } = p.operand();
  const [n, c, h, w] = shape;
  const axes = [p.below(2), 2 + p.below(2)].slice(p.below(2));
  const times = shape.map((size) => (size < 20 ? 1 + p.below(2) : 1));
  const doubled = `torch.cat([${name}, torch.neg(${name})], 1)`;
  const shuffled = `torch.contiguous(torch.transpose(torch.reshape(${doubled}, ${list([n, 2, c, h, w])}), 1, 2))`;
  const [expression, sizes] = p.pick([
    [`torch.roll(${name}, ${list(axes.map(() => p.below(9) - 4))}, ${list(axes)})`, shape],
    [`torch.flip(${name}, ${list(axes)})`, shape],
    [`torch.repeat(${name}, ${list(times)})`, shape.map((size, axis) => size * times[axis])],
    [`torch.view(${shuffled}, ${list([n, -1, h, w])})`, [n, 2 * c, h, w]],
    [`torch.pixel_shuffle(torch.cat([${doubled}, ${doubled}], 1), 2)`, [n, c, 2 * h, 2 * w]],
    [`torch.reshape(torch.transpose(${name}, 2, 3), ${list([1, n * c, h, w])})`, [1, n * c, h, w]],
    [`torch.glu(${doubled}, 1)`, shape],
  ]);
  p.define(expression, sizes);
}

function padding(p: Program) {
  const { name, shape } = p.operand();
  const mode = p.pick(['constant', 'constant', 'reflect', 'replicate', 'circular']);
  const axes = mode === 'constant' ? [3, 2, 1].slice(0, 1 + p.below(3)) : [3, 2];
  const widths = axes.map((axis) => [0, 1].map(() => p.below(mode === 'constant' ? 4 : Math.min(4, shape[axis]))));
  const sizes = shape.map((size, axis) => size + (widths[3 - axis] ?? []).reduce((a, b) => a + b, 0));
  p.define(
    `torch.pad(${name}, ${list(widths.flat())}, "${mode}", ${mode === 'constant' ? p.pick(['None', '0.5']) : 'None'})`,
    sizes,
  );
}

/** Applies a 2-D operator to the images, or its 1-D form to their lines. */
function overPixels(p: Program, { name, shape }, call: (input: string, axes: number[]) => [string, number[]]) {
  const [n, c, h, w] = shape;
  if (p.below(4)) {
    const [expression, sides] = call(name, [h, w]);
    return void p.define(expression, [n, c, ...sides]);
  }
  const [expression, [length]] = call(`torch.flatten(${name}, 2, 3)`, [h * w]);
  p.define(`torch.unsqueeze(${expression}, 2)`, [n, c, 1, length]);
}

function pooling(p: Program) {
  const [kind, roundsUp] = [p.pick(['max', 'avg', 'avg', 'adaptive']), p.below(2)];
  overPixels(p, p.operand(), (input, sides) => {
    if (kind === 'adaptive') {
      const sizes = sides.map(() => p.pick([1, 1, 2, 5]));
      return [`torch.adaptive_avg_pool${sides.length}d(${input}, ${list(sizes)})`, sizes];
    }
    const axes = sides.map((size) => {
      const [kernel, stride] = [Math.min(1 + p.below(5), size), 1 + p.below(3)];
      const border = p.below((kernel >> 1) + 1);
      const steps = Math[roundsUp ? 'ceil' : 'floor']((size + 2 * border - kernel) / stride);
      return [kernel, stride, border, steps * stride >= size + border ? steps : steps + 1];
    });
    const field = (index) => axes.map((axis) => axis[index]);
    const rest = kind === 'max' ? `[1], ${flag(roundsUp)}` : `${flag(roundsUp)}, ${flag(p.below(2))}`;
    return [
      `torch.${kind}_pool${sides.length}d(${input}, ${[0, 1, 2].map((index) => list(field(index)))}, ${rest})`,
      field(3),
    ];
  });
}

function resizing(p: Program) {
  const [isLinear, scale] = [p.below(2), p.pick([undefined, undefined, 2, 3, 1.5])];
  overPixels(p, p.operand(), (input, sides) => {
    const sizes = sides.map((size) => (scale ? Math.floor(size * scale) : p.pick([size, 1, 7, 2 * size + 1])));
    const kind = isLinear ? ['linear1d', 'bilinear2d'][sides.length - 1] : `nearest${sides.length}d`;
    const [to, by] = scale ? ['None', list(sides.map(() => scale.toFixed(1)))] : [list(sizes), 'None'];
    return [`torch.upsample_${kind}(${input}, ${to}, ${isLinear ? `${flag(p.below(2))}, ` : ''}${by})`, sizes];
  });
}

function reduction(p: Program) {
  const { name, shape } = p.operand();
  const axes = p.pick([[2, 3], [1], [-1], [0, 2], [2], [1, 2, 3]]);
  const sizes = shape.map((size, axis) => (axes.includes(axis) || axes.includes(axis - 4) ? 1 : size));
  const kind = p.pick(['mean', 'sum', 'amax', 'softmax']);
  if (kind === 'softmax') return void p.define(`torch.softmax(${name}, ${axes[0]})`, shape);
  const terms = shape.reduce((a, b) => a * b) / sizes.reduce((a, b) => a * b);
  const reduced = `torch.reshape(torch.${kind}(${name}, ${list(axes)}, ${flag(p.below(2))}), ${list(sizes)})`;
  p.define(kind === 'sum' ? `torch.div(${reduced}, ${terms})` : reduced, sizes);
}

function groupNorm(p: Program) {
  const { name, shape } = p.operand();
  const groups = p.pick([1, 2, 8, shape[1]].filter((each) => shape[1] % each === 0));
  const affine = [0, 1].map(() => (p.below(3) ? p.weight([shape[1]]) : 'None'));
  // PyTorch refuses to normalise a single number. A small epsilon would magnify the rounding of earlier layers.
  if (shape[2] * shape[3] === 1) return;
  const instance = `torch.instance_norm(${name}, ${affine}, None, None, True, 0.1, 0.25, False)`;
  p.define(p.below(3) ? `torch.group_norm(${name}, ${groups}, ${affine}, 0.25)` : instance, shape);
}

function product(p: Program) {
  const first = p.operand();
  const [n, c, h, w] = first.shape;
  const columns = p.pick([1, 5, 40]);
  const [right, width] = p.pick([
    [`torch.div(torch.transpose(${p.like(first).name}, 2, 3), ${w})`, h],
    [p.weight([p.pick([1, c]), w, columns]), columns],
  ]);
  const batched = [first.name, `torch.expand(${right}, ${list([n, c, w, width])})`].map(
    (each) => `torch.flatten(${each}, 0, 1)`,
  );
  const sizes = [n, c, h, width];
  p.define(
    p.below(3) ? `torch.matmul(${first.name}, ${right})` : `torch.view(torch.bmm(${batched}), ${list(sizes)})`,
    sizes,
  );
}

export const OPERATORS = {
  elementwiseTree,
  joining,
  moving,
  padding,
  pooling,
  resizing,
  reduction,
  groupNorm,
  product,
};
