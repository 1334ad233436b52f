// Steps of a random program that contain the patterns which the optimiser fuses, and near misses of those patterns.
import type { Program } from './programs.js';

const list = (items: unknown[]) => `[${items.join(', ')}]`;
const flag = (value: unknown) => (value ? 'True' : 'False');
const maybeWeight = (p: Program, shape: number[]) => (p.below(3) ? p.weight(shape) : 'None');
const ACTIVATIONS = [
  'relu',
  'gelu',
  'silu',
  'sigmoid',
  'tanh',
  'hardswish',
  'relu6',
  'hardtanh',
  'neg',
  'leaky_relu',
  'mish',
];
// A small epsilon would magnify the rounding of earlier layers in a row that is nearly constant.
const EPSILON = 0.25;

/** Adds random operators of the kinds that are fused into a linear layer or a convolution. */
function epilogue(p: Program, { name, shape }, axis = 3) {
  const perChannel = () => p.weight([shape[axis], ...Array(3 - axis).fill(1)]);
  const scaled = p.below(4) === 3 ? `torch.mul(${name}, ${p.pick([perChannel(), 0.5])})` : name;
  const shifted = p.below(6) === 5 ? `torch.${p.pick(['add', 'sub_'])}(${scaled}, ${perChannel()})` : scaled;
  const summed = p.below(3) === 2 ? `torch.add(${shifted}, ${p.weight(shape)})` : shifted;
  const active = p.below(4) ? `torch.${p.pick(ACTIVATIONS)}(${summed})` : summed;
  const other = () => p.weight(p.pick([shape, shape, shape.with(2, 1)]));
  return p.define(p.below(4) === 3 ? `torch.${p.pick(['mul', 'add'])}(${active}, ${other()})` : active, shape);
}

function project(p: Program, { name, shape }, width = shape[3]) {
  const layer = `torch.linear(${name}, ${p.weight([width, shape[3]])}, ${maybeWeight(p, [width])})`;
  return p.define(layer, shape.with(3, width));
}

function siblings(p: Program) {
  const input = p.operand();
  const width = p.pick([input.shape[3], 3, 65, 130]);
  const gate = epilogue(p, project(p, input, width));
  if (p.below(5) === 4) p.lines.push(`_${p.lines.length} = torch.mul_(${input.name}, 0.5)`);
  const other = project(p, input, width);
  p.define(`torch.${p.pick(['mul', 'add', 'maximum'])}(${gate.name}, ${other.name})`, other.shape);
}

function tanhGelu(p: Program) {
  const { name: x, shape } = project(p, p.operand());
  const cubic = `torch.add(${x}, torch.mul(torch.pow(${x}, 3.), ${p.pick([0.044715, 0.044715, 0.05])}))`;
  const gate = `torch.add(torch.tanh(torch.mul(${cubic}, 0.7978845608028654)), 1.)`;
  p.define(p.pick([`torch.mul(torch.mul(${x}, 0.5), ${gate})`, `torch.mul(${x}, torch.mul(${gate}, 0.5))`]), shape);
}

function norm(p: Program) {
  const { name: x, shape } = p.operand();
  const row = shape.slice(p.below(6) === 5 ? 2 : 3);
  const mean = `torch.mean(torch.pow(${x}, 2), [${p.pick([-1, -1, -1, 2])}], True)`;
  const decomposed = `torch.mul(${x}, torch.rsqrt(torch.add(${mean}, ${EPSILON})))`;
  const forms = [
    () => `torch.layer_norm(${x}, ${list(row)}, ${maybeWeight(p, row)}, ${maybeWeight(p, row)}, ${EPSILON})`,
    () => `torch.rms_norm(${x}, ${list(row)}, ${maybeWeight(p, row)}, ${EPSILON})`,
    () => decomposed,
    () => `torch.mul(${p.weight(p.below(4) ? row : [1])}, ${decomposed})`,
  ];
  p.define(p.pick(forms)(), shape);
}

function rotation(p: Program) {
  const { name: x, shape } = p.operand();
  const half = Math.floor(shape[3] / p.pick([2, 2, 2, 3]));
  const angles = p.pick([shape, shape.with(1, 1), shape.slice(2), shape.with(3, 1)]);
  const turned = `torch.cat([torch.neg(torch.slice(${x}, 3, ${half}, 9223372036854775807)), torch.slice(${x}, 3, 0, ${half})], -1)`;
  p.define(`torch.add(torch.mul(${x}, ${p.weight(angles)}), torch.mul(${turned}, ${p.weight(angles)}))`, shape);
}

function attention(p: Program) {
  const query = p.operand();
  const [rows, heads, queries, features] = query.shape;
  const isSelf = p.below(2);
  const [keys, outputs] = isSelf ? [queries, features] : [p.pick([1, 2, 17, 70]), p.pick([features, 5, 66])];
  const isDecomposed = p.below(2);
  const shared = !isSelf && p.below(3) === 2 ? 1 : heads;
  const [key, value] = [features, outputs].map((size) => (isSelf ? query.name : p.weight([rows, shared, keys, size])));
  const terms = p.weight(
    p.pick([
      [rows, heads, queries, keys],
      [rows, 1, 1, keys],
      [queries, keys],
      [queries, 1],
    ]),
  );
  const visible = `torch.gt(${terms}, -0.1)`;
  const shape = query.shape.with(3, outputs);
  if (isDecomposed) {
    const product = `torch.matmul(${query.name}, torch.transpose(${key}, 2, 3))`;
    const scaled = p.pick([product, `torch.div(${product}, 4.)`, `torch.mul(${product}, 0.125)`]);
    const masked = p.pick([
      scaled,
      `torch.add(${scaled}, ${terms})`,
      `torch.masked_fill(${scaled}, ${visible}, -1e9)`,
      `torch.where(${visible}, ${scaled}, -1e9)`,
    ]);
    p.define(`torch.matmul(torch.softmax(${masked}, -1), ${value})`, shape);
  } else {
    const mask = p.pick(['None, 0., False', 'None, 0., True', `${terms}, 0., False`, `${visible}, 0., False`]);
    const options = `scale=${p.pick(['None', 0.125])}, enable_gqa=${flag(shared < heads)}`;
    p.define(`torch.scaled_dot_product_attention(${query.name}, ${key}, ${value}, ${mask}, ${options})`, shape);
  }
  const joined = `torch.contiguous(torch.transpose(${p.variables.at(-1).name}, 1, 2))`;
  if (p.below(2)) p.define(joined, [rows, queries, heads, outputs]);
}

function tiedEmbedding(p: Program) {
  const { name, shape } = p.operand();
  const words = p.pick([3, 20, 70]);
  const table = p.weight([words, shape[3]]);
  const ids = `torch.view(torch.remainder(torch.arange(torch.numel(${name}) // ${shape[3]}), ${words}), ${list(shape.slice(0, 3))})`;
  const hidden = p.define(`torch.add(torch.embedding(${table}, ${ids}), ${name})`, shape);
  if (p.below(4) === 3) p.shown.push(table);
  p.define(`torch.linear(${hidden.name}, ${table})`, shape.with(3, words));
}

/** Two layers' writes to their caches, at positions that each works out again. */
function cacheWrites(p: Program) {
  const { name, shape } = p.operand();
  const axis = p.pick([2, 2, -2, 1]);
  const sizes = shape.with(axis, shape.at(axis) + 3);
  const count = `n${p.lines.length}`;
  p.lines.push(`${count} = torch.size(${name}, ${axis})`);
  for (let layer = 0; layer < 2; layer++) {
    const positions = `i${p.lines.length}`;
    p.lines.push(`${positions} = torch.add(torch.arange(${count}), 2)`);
    if (p.below(4) === 3) p.lines.push(`_${p.lines.length} = torch.sub_(${positions}, 1)`);
    const cache = p.define(`torch.clone(${p.weight(sizes)})`, sizes);
    p.define(`torch.index_copy_(${cache.name}, ${axis}, ${positions}, ${name})`, sizes);
    p.shown.push(cache.name);
  }
}

function recurrent(p: Program) {
  const { name, shape } = p.operand();
  const [isLstm, hasBiases, isBatchFirst, isCell] = [p.below(2), p.below(3), p.below(2), p.below(4) === 3];
  const [units, layers, directions] = [p.pick([1, 5, 16, 40, 40, 150]), 1 + p.below(2), 1 + p.below(2)];
  const gates = (isLstm ? 4 : 3) * units;
  const weightsOf = (inputs) =>
    [[gates, inputs], [gates, units], ...(hasBiases ? [[gates], [gates]] : [])].map((each) => p.weight(each));
  const stateOf = (sizes) => (isLstm ? list([p.weight(sizes), p.weight(sizes)]) : p.weight(sizes));
  const [outer, inner, kind] = [shape[0] * shape[1], shape[2], isLstm ? 'lstm' : 'gru'];
  const all = `r${p.lines.length}`;
  if (isCell) {
    const rows = `torch.reshape(${name}, [-1, ${shape[3]}])`;
    p.lines.push(
      `${all} = torch.${kind}_cell(${rows}, ${stateOf([outer * inner, units])}, ${weightsOf(shape[3]).join(', ')})`,
    );
  } else {
    const cells = Array.from({ length: layers * directions }, (_, at) =>
      weightsOf(at < directions ? shape[3] : directions * units),
    );
    const settings = `${flag(hasBiases)}, ${layers}, 0., False, ${flag(directions > 1)}, ${flag(isBatchFirst)}`;
    const state = stateOf([cells.length, isBatchFirst ? outer : inner, units]);
    p.lines.push(`${all} = torch.${kind}(torch.flatten(${name}, 0, 1), ${state}, ${list(cells.flat())}, ${settings})`);
  }
  const hasMore = isLstm || !isCell;
  if (hasMore) p.shown.push(`${all}[-1]`);
  const result = shape.with(3, isCell ? units : directions * units);
  p.define(`torch.reshape(${hasMore ? `${all}[0]` : all}, ${list(result)})`, result);
}

/** A random window along one axis, and its output size. No output lies wholly in the padding. */
function windowAxis(p: Program, size: number, maxKernel: number) {
  const kernel = Math.min(1 + p.below(maxKernel), size);
  const [stride, padding] = [1 + p.below(2), p.below(Math.floor(kernel / 2) + 1)];
  return { kernel, stride, padding, result: Math.floor((size + 2 * padding - kernel) / stride) + 1 };
}

function convolution1d(p: Program) {
  const { name, shape } = p.operand();
  const groups = p.pick([1, 1, shape[2]]);
  const channels = groups > 1 ? groups : p.pick([1, 7, 33]);
  const { kernel, stride, padding, result } = windowAxis(p, shape[3], 5);
  const weights = `${p.weight([channels, shape[2] / groups, kernel])}, ${maybeWeight(p, [channels])}`;
  const layer = `torch.conv1d(torch.flatten(${name}, 0, 1), ${weights}, [${stride}], [${padding}], [1], ${groups})`;
  const sizes = [shape[0], shape[1], channels, result];
  p.define(`torch.reshape(${p.pick([layer, `torch.gelu(${layer})`])}, ${list(sizes)})`, sizes);
}

/** The operand's second axis is the depth of a volume, and a weight spreads it over some channels. */
function convolution3d(p: Program) {
  const { name, shape } = p.operand();
  const [inputs, groups] = p.pick([
    [1, 1],
    [6, 1],
    [6, 2],
    [8, 8],
  ]);
  const outputs = groups * p.pick([1, 4, 17]);
  const axes = shape
    .slice(1)
    .map((size) => (p.below(2) ? { kernel: 3, stride: 1, padding: 1, result: size } : windowAxis(p, size, 3)));
  const each = (field) => axes.map((axis) => axis[field]);
  const volume = `torch.mul(torch.unsqueeze(${name}, 1), ${p.weight([inputs, 1, 1, 1])})`;
  const weights = `${p.weight([outputs, inputs / groups, ...each('kernel')])}, ${maybeWeight(p, [outputs])}`;
  const dilation = each('kernel').map((kernel) => (kernel === 1 ? 2 : 1));
  const layer = `torch.conv3d(${volume}, ${weights}, ${list(each('stride'))}, ${list(each('padding'))}, ${list(dilation)}, ${groups})`;
  const other = () =>
    p.weight(p.pick([[shape[0], outputs, ...each('result')], [outputs, 1, 1, 1], [each('result')[2]]]));
  const finished = p.below(3) ? `torch.relu(torch.add(${layer}, ${other()}))` : layer;
  p.define(`torch.amax(${finished}, [1])`, [shape[0], ...each('result')]);
}

/** A 3 x 3 convolution, which uses Winograd's method if it has enough channels, and the pooling that often follows. */
function denseConvolution(p: Program) {
  const { name, shape } = p.operand();
  const [channels, padding] = [p.pick([shape[1], 32, 45]), Math.min(...shape.slice(2)) < 3 ? 1 : p.below(3)];
  const weights = `${p.weight([channels, shape[1], 3, 3])}, ${maybeWeight(p, [channels])}`;
  const sizes = [shape[0], channels, ...shape.slice(2).map((size) => size + 2 * padding - 2)];
  const layer = epilogue(p, p.define(`torch.conv2d(${name}, ${weights}, [1, 1], [${padding}, ${padding}])`, sizes), 1);
  if (p.below(2)) return;
  const axes = sizes.slice(2).map((size) => windowAxis(p, size, 3));
  const window = ['kernel', 'stride', 'padding'].map((field) => list(axes.map((axis) => axis[field])));
  p.define(`torch.max_pool2d(${layer.name}, ${window.join(', ')})`, [
    shape[0],
    channels,
    ...axes.map(({ result }) => result),
  ]);
}

function pointwise(p: Program, { name, shape }, channels: number) {
  const weights = `${p.weight([channels, shape[1], 1, 1])}, ${maybeWeight(p, [channels])}`;
  return epilogue(p, p.define(`torch.conv2d(${name}, ${weights})`, shape.with(1, channels)), 1);
}

/** A depthwise convolution or one in narrow groups, after the pointwise one that makes its channels. */
function narrowGroups(p: Program) {
  const [inputs, outputs] = p.pick([
    [1, 1],
    [1, 1],
    [1, 1],
    [1, 1],
    [1, 2],
    [2, 1],
    [2, 2],
    [3, 3],
    [4, 4],
    [8, 8],
    [3, 16],
    [16, 16],
  ]);
  const groups = inputs + outputs > 2 ? p.pick([2, 3, 9]) : p.pick([3, 21, 48, 144, 272]);
  const { name, shape } = pointwise(p, p.operand(), groups * inputs);
  const [stride, dilation] = p.pick([
    [1, 1],
    [1, 1],
    [2, 1],
    [2, 1],
    [3, 1],
    [1, 2],
  ]);
  const window = p.pick([
    [3, 3],
    [3, 3],
    [5, 5],
    [7, 7],
    [1, 11],
    [4, 2],
  ]);
  const reaches = window.map((size) => dilation * (size - 1));
  const weights = `${p.weight([groups * outputs, inputs, ...window])}, ${maybeWeight(p, [groups * outputs])}`;
  const halves = reaches.map((reach) => reach >> 1);
  const widths = [halves[1], reaches[1] - halves[1], halves[0], reaches[0] - halves[0]];
  // PyTorch itself gets a strided output of one column wrong on channels-last memory.
  const rowMajor = shape[3] <= stride ? `torch.clone(${name}, memory_format=0)` : name;
  const isSame = stride === 1 && window[0] % 2 && p.below(2);
  const [input, padding] = isSame ? [rowMajor, '"same"'] : [`torch.pad(${rowMajor}, ${list(widths)})`, '[0, 0]'];
  const sizes = [shape[0], groups * outputs, ...shape.slice(2).map((side) => Math.ceil(side / stride))];
  const layer = `torch.conv2d(${input}, ${weights}, [${stride}, ${stride}], ${padding}, [${dilation}, ${dilation}], ${groups})`;
  epilogue(p, p.define(layer, sizes), 1);
}

function transposedConvolution(p: Program) {
  const { name, shape } = p.operand();
  const channels = p.pick([1, 5, 24]);
  const axes = shape.slice(2).map((size) => {
    const [kernel, stride, dilation] = [1 + p.below(4), 1 + p.below(3), p.pick([1, 1, 2])];
    const [padding, more] = [p.below(Math.ceil(kernel / 2)), p.below(stride)];
    return [
      kernel,
      stride,
      padding,
      more,
      dilation,
      (size - 1) * stride - 2 * padding + dilation * (kernel - 1) + more + 1,
    ];
  });
  const field = (index) => axes.map((axis) => axis[index]);
  const weights = `torch.div(${p.weight([shape[1], channels, ...field(0)])}, ${shape[1]}), ${maybeWeight(p, [channels])}`;
  const layer = `torch.conv_transpose2d(torch.clone(${name}, memory_format=0), ${weights}, ${[1, 2, 3].map((index) => list(field(index)))}, 1, ${list(field(4))})`;
  epilogue(p, p.define(layer, [shape[0], channels, ...field(5)]), 1);
}

/** Convolutions of an image and of half its channels, joined with each other and with the image. */
function joinedConvolutions(p: Program) {
  const input = pointwise(p, p.operand(), p.pick([2, 32]));
  const half = p.define(`torch.chunk(${input.name}, 2, 1)[1]`, input.shape.with(1, input.shape[1] / 2));
  const narrow = pointwise(p, half, half.shape[1]);
  const parts = [
    pointwise(p, input, p.pick([5, 16])),
    input,
    p.define(`torch.add(${narrow.name}, ${half.name})`, half.shape),
  ];
  const channels = parts.reduce((sum, { shape }) => sum + shape[1], 0);
  p.define(`torch.cat(${list(parts.map(({ name }) => name))}, 1)`, input.shape.with(1, channels));
}

/** The operators that nn.TransformerEncoderLayer and nn.MultiheadAttention call in evaluation mode. */
function encoderLayer(p: Program) {
  const { name, shape } = project(p, p.operand(), p.pick([4, 24]));
  const width = shape[3];
  const layer = (outputs, inputs) => `${p.weight([outputs, inputs])}, torch.div(${p.weight([outputs])}, 4)`;
  const tokens = p.define(`torch.mul(${name}, 0.5)`, shape).name;
  const x = `t${p.lines.length}`;
  p.lines.push(`${x} = torch.flatten(${tokens}, 0, 1)`);
  const attention = `${width}, ${p.pick([1, 2, 4])}, ${layer(3 * width, width)}, ${layer(width, width)}`;
  const norms = Array.from({ length: 4 }, () => p.weight([width]));
  const rest = `${flag(p.below(2))}, ${flag(p.below(2))}, ${EPSILON}, ${norms}, ${layer(9, width)}, ${layer(width, 9)}`;
  const result = p.below(2)
    ? `torch._transformer_encoder_layer_fwd(${x}, ${attention}, ${rest})`
    : `torch._native_multi_head_attention(${x}, ${x}, ${x}, ${attention}, None, False)[0]`;
  p.define(`torch.reshape(${result}, ${list(shape)})`, shape);
}

/** Size arithmetic in the form that a trace gives `(x.size(3) * 3 - 7) // 2`. */
function tracedSize(p: Program) {
  const { name, shape } = p.operand();
  const whole = (value) => `ops.prim.NumToTensor(torch.mul(self.one, ${value}))`;
  const product = `torch.mul(ops.prim.NumToTensor(torch.size(${name}, ${p.below(4)})), ${whole(3)})`;
  const size = `torch.floor_divide(torch.${p.pick(['add', 'sub'])}(${product}, ${whole(7)}), ${whole(p.pick([2, 5, -2]))})`;
  p.define(`torch.add(${name}, int(${size}))`, shape);
}

export const LAYERS = {
  siblings,
  tanhGelu,
  norm,
  rotation,
  attention,
  tiedEmbedding,
  cacheWrites,
  recurrent,
  convolution1d,
  convolution3d,
  denseConvolution,
  narrowGroups,
  transposedConvolution,
  joinedConvolutions,
  encoderLayer,
  tracedSize,
};
