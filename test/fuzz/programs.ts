// Composes TorchScript programs from a list of random choices. Every value has four axes, of known sizes.
import fc from 'fast-check';
import { scriptFile, type Weight } from '../helpers/script-file.js';
import { LAYERS } from './layers.js';
import { OPERATORS } from './own-operators.js';

type Shape = number[];
interface Variable {
  name: string;
  shape: Shape;
}

const count = (shape: Shape) => shape.reduce((a, b) => a * b, 1);
const list = (items: unknown[]) => `[${items.join(', ')}]`;

/** Numbers in -1..1 that depend only on the seed. */
export const noise = (length: number, seed: number) =>
  Float32Array.from({ length }, (_, index) => Math.sin(seed * 12.9898 + index * index * 0.731 + index));

export class Program {
  readonly lines: string[] = [];
  readonly attributes: Record<string, Weight | number | boolean> = { one: 1, yes: true, flag: false, calls: 0 };
  readonly variables: Variable[];
  readonly shown: string[] = [];
  #choices: number[] = [];

  constructor(readonly input: Shape) {
    this.variables = [{ name: 'x', shape: input }];
  }

  apply(step: (program: Program) => void, choices: number[]): void {
    this.#choices = [...choices];
    step(this);
  }

  below(limit: number): number {
    return (this.#choices.shift() ?? 0) % limit;
  }

  pick<T>(options: readonly T[]): T {
    return options[this.below(options.length)];
  }

  /** Mostly the newest, so that chains form. */
  operand(): Variable {
    return this.variables.at(-1 - Math.min(this.pick([0, 0, 0, 0, 1, 1, 2, 5]), this.variables.length - 1));
  }

  like({ shape }: Variable): Variable {
    return this.pick(this.variables.filter((each) => String(each.shape) === String(shape)));
  }

  define(expression: string, shape: Shape): Variable {
    const variable = { name: `v${this.variables.length}`, shape };
    this.lines.push(`${variable.name} = ${expression}`);
    this.variables.push(variable);
    return variable;
  }

  weight(shape: Shape, { strides = undefined, offset = 0 } = {}): string {
    const name = `w${Object.keys(this.attributes).length}`;
    const scale = 1 / Math.sqrt(count(shape.slice(1)));
    const data = noise(count(shape), name.length + this.lines.length).map((value) => value * scale + offset);
    this.attributes[name] = { shape, data, strides };
    return `self.${name}`;
  }

  get source(): string[] {
    return [...this.lines, `return ${list([...this.shown, this.variables.at(-1).name])}`];
  }

  get file(): Buffer {
    return scriptFile(this.source, this.attributes);
  }
}

/** Its sizes come from an attribute, so only freezing can tell that it is a constant. */
function constant(p: Program) {
  const { shape } = p.operand();
  const sizes = list(shape.map((size) => `torch.mul(self.one, ${size})`));
  p.define(
    p.pick([`torch.zeros(${sizes})`, `torch.tril(torch.ones(${sizes}))`, `torch.mul(${p.weight(shape)}, 2)`]),
    shape,
  );
}

function hiddenAlias(p: Program) {
  const { name, shape } = p.operand();
  const ways = [
    `torch.type_as(${name}, x)`,
    `torch.dropout(${name}, 0.5, self.training)`,
    `torch.feature_alpha_dropout(${name}, 0.5, False)`,
    `torch.einsum("abcd->abcd", [${name}])`,
    `torch.broadcast_tensors([${name}, torch.sum(x)])[0]`,
    `torch.atleast_2d(${name})`,
    `torch.sum_to_size(${name}, ${list(shape)})`,
    `torch.dequantize(${name})`,
    `torch.conj_physical(${name})`,
    `torch.unsafe_chunk(${name}, 1)[0]`,
  ];
  p.define(p.pick(ways), shape);
}

export function permutation(p: Program) {
  const { name, shape } = p.operand();
  const order = p.pick([
    [0, 3, 1, 2],
    [0, 2, 3, 1],
    [0, 1, 3, 2],
  ]);
  p.define(
    `torch.permute(${name}, ${list(order)})`,
    order.map((axis) => shape[axis]),
  );
}

/** The same numbers, as a convolution would hand them on. */
export function channelsLast(p: Program) {
  const { name, shape } = p.operand();
  p.define(`torch.contiguous(${name}, memory_format=2)`, shape);
}

export function slice(p: Program) {
  const { name, shape } = p.operand();
  const axis = p.below(4);
  p.define(`torch.slice(${name}, ${axis}, 0, None, 2)`, shape.with(axis, Math.ceil(shape[axis] / 2)));
}

/** A view or a copy, as the strides allow. */
function viewOrCopy(p: Program) {
  const { name, shape } = p.operand();
  const [n, c, h, w] = shape;
  const merged = p.pick([
    [n, 1, 1, c * h * w],
    [1, 1, n * c * h, w],
    [n, c, 1, h * w],
  ]);
  const way = p.below(5);
  if (way < 3) p.define(`torch.${way < 2 ? 'reshape' : 'view'}(${name}, ${list(merged)})`, merged);
  else p.define(`torch.contiguous(${name}${way === 3 ? '' : ', memory_format=2'})`, shape);
}

function write(p: Program) {
  const { name } = p.operand();
  const writes = [
    `torch.add_(${name}, torch.mean(x))`,
    `torch.mul_(${name}, 0.5)`,
    `torch.fill_(torch.select(${name}, ${p.below(4)}, 0), torch.mean(x))`,
    `torch.relu_(${name})`,
  ];
  p.shown.push(...(p.below(2) ? [name] : []));
  p.lines.push(`_${p.lines.length} = ${p.pick(writes)}`);
}

function writtenConstant(p: Program) {
  for (const step of [constant, hiddenAlias, write]) step(p);
}

function writtenReshape(p: Program) {
  const { name } = p.variables.at(-1);
  p.shown.push(name);
  if (p.below(2)) permutation(p);
  for (const step of [viewOrCopy, write]) step(p);
}

export function convolution(p: Program, { maxPadding = 3, maxKernel = 3, maxDilation = 2, maxChannels = 9 } = {}) {
  const { name, shape } = p.operand();
  const groups = p.pick([1, 1, 1, shape[1]]);
  const [channels, depth] = [groups * (1 + p.below(groups > 1 ? 2 : maxChannels)), shape[1] / groups];
  const axes = shape.slice(2).map((size) => {
    const [padding, dilation, stride] = [p.below(maxPadding + 1), 1 + p.below(maxDilation), 1 + p.below(3)];
    const kernel = Math.min(1 + p.below(maxKernel), Math.floor((size + 2 * padding - 1) / dilation) + 1);
    const result = Math.floor((size + 2 * padding - dilation * (kernel - 1) - 1) / stride) + 1;
    const taps = (output) => Array.from({ length: kernel }, (_, tap) => output * stride - padding + tap * dilation);
    const misses = Array.from({ length: result }).some((_, output) => taps(output).every((at) => at < 0 || at >= size));
    return { padding, dilation, stride, kernel, result, misses };
  });
  const both = (field: string) => axes.map((axis) => axis[field]);
  const [high, wide] = both('kernel');
  // PyTorch itself can crash on channels-last memory where a window lies wholly in the padding, and gets a strided
  // output of one column wrong there.
  const rowMajor = both('misses').includes(true) || (axes[1].result === 1 && axes[1].stride > 1);
  const image = rowMajor ? `torch.clone(${name}, memory_format=0)` : name;
  const strides = p.below(4) === 3 && !rowMajor ? [depth * high * wide, 1, wide * depth, depth] : undefined;
  const weights = `${p.weight([channels, depth, high, wide], { strides })}, ${p.below(2) ? p.weight([channels]) : 'None'}`;
  const geometry = ['stride', 'padding', 'dilation'].map((field) => list(both(field))).join(', ');
  p.define(`torch.conv2d(${image}, ${weights}, ${geometry}, ${groups})`, [shape[0], channels, ...both('result')]);
}

export function batchNorm(p: Program) {
  const { name, shape } = p.operand();
  const statistics = [0, 0, 0, 2].map((offset) => p.weight([shape[1]], { offset })).join(', ');
  p.define(`torch.batch_norm(${name}, ${statistics}, False, 0.1, 1e-05, True)`, shape);
}

function linear(p: Program) {
  const { name, shape } = p.operand();
  const width = p.pick([shape[3], shape[3], 1, 17]);
  const bias = p.below(2) ? p.weight([width]) : 'None';
  p.define(`torch.linear(${name}, ${p.weight([width, shape[3]])}, ${bias})`, shape.with(3, width));
}

export function sum(p: Program) {
  const first = p.operand();
  const other = p.below(3) ? p.like(first).name : p.weight(first.shape);
  const terms = p.below(2) ? [first.name, other] : [other, first.name];
  p.define(`torch.add(${terms.join(', ')})`, first.shape);
}

function elementwise(p: Program) {
  const { name, shape } = p.operand();
  p.define(
    p.pick([`torch.relu(${name})`, `torch.gelu(${name})`, `torch.sub(${name}, 0.25)`, `torch.div(${name}, 3)`]),
    shape,
  );
}

function branch(p: Program) {
  const first = p.operand();
  const condition = p.pick(['self.yes', 'self.flag', 'bool(torch.gt(torch.sum(given), 0))']);
  const name = `b${p.lines.length}`;
  const arm = p.pick([first.name, `torch.add_(${first.name}, 1)`, `torch.neg(${first.name})`]);
  p.lines.push(`if ${condition}:`, `  ${name} = ${arm}`, 'else:', `  ${name} = ${p.like(first).name}`);
  p.define(name, first.shape);
}

function loop(p: Program) {
  const { name, shape } = p.operand();
  const total = p.define(`torch.mul(${name}, 0.5)`, shape).name;
  const fresh = `torch.type_as(torch.full(${list(shape)}, float(self.one)), x)`;
  const turn = p.pick([`torch.add_(${fresh}, ${total})`, `torch.add(${total}, ${fresh})`]);
  p.lines.push(`for i${p.lines.length} in range(torch.size(x, 0)):`, `  ${total} = ${turn}`);
}

function state(p: Program) {
  const { name, shape } = p.operand();
  const way = p.below(5);
  const kept = p.weight(shape);
  const label = `_${p.lines.length}`;
  if (way === 0) p.define(kept, shape);
  if (way === 1) p.lines.push(`${label} = ${kept}`, `${kept} = ${name}`) && p.define(label, shape);
  if (way === 2) p.lines.push('self.flag = True');
  if (way === 3) p.define(`torch.add(${name}, self.calls)`, shape) && p.lines.push('self.calls = torch.size(x, 1)');
  if (way === 4) {
    p.attributes[`filled${label}`] = false;
    const filling = p.pick([`torch.ones(${list(shape)})`, name]);
    p.lines.push(`if torch.__not__(self.filled${label}):`, `  ${kept} = ${filling}`, `  self.filled${label} = True`);
    p.define(kept, shape);
  }
}

function show(p: Program) {
  const { name } = p.operand();
  p.shown.push(p.below(4) === 3 ? `torch.tensor(torch.stride(${name}))` : name);
}

const STEPS = [
  ...[constant, hiddenAlias, permutation, permutation, slice, viewOrCopy, write, writtenConstant, writtenReshape],
  ...[convolution, convolution, convolution, batchNorm, linear, sum, sum, elementwise, branch, loop, state, show],
  ...[write, viewOrCopy, show, ...Object.values(LAYERS), ...Object.values(OPERATORS)],
];

export const choices = fc.array(fc.nat(839), { minLength: 40, maxLength: 40 });

export function programsOf(shapes: fc.Arbitrary<Shape>, steps: fc.Arbitrary<[(p: Program) => void, number[]][]>) {
  return fc.tuple(shapes, steps).map(([shape, chosen]) => {
    const program = new Program(shape);
    // Branches go by the input as it was given, which rounding in a layer cannot tip.
    program.lines.push('given = torch.clone(x)');
    for (const [step, numbers] of chosen) program.apply(step, numbers);
    return Object.assign(program, { [fc.toStringMethod]: () => `\nx: ${shape}\n${program.source.join('\n')}\n` });
  });
}

export const programs = programsOf(
  fc.tuple(...[2, 4, 5, 5].map((max) => fc.integer({ min: 1, max }))),
  fc.array(fc.tuple(fc.constantFrom(...STEPS), choices), { minLength: 2, maxLength: 10, size: 'max' }),
);
