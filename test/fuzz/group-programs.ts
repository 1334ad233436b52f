// Composes TorchScript programs that take any shape [a, b, WIDTH], and requests that would spoil a joined batch.
import fc from 'fast-check';
import { tensor } from '../../dist/index.js';
import { scriptFile } from '../helpers/script-file.js';
import { noise } from './programs.js';

const WIDTH = 4;

// Each step makes `$` from earlier values `A` and `B`, all of the input's shape. `given` is the input as it came, and
// `ids` its elements as integers. Whatever a rounding error could tip goes by those two.
const ROW_WISE = [
  '$ = torch.linear(A, self.w, self.bias)',
  '$ = torch.relu(torch.add(torch.linear(A, self.w, None), B))',
  '$ = torch.matmul(A, self.w)',
  '$ = torch.view(torch.addmm(self.bias, torch.reshape(A, [-1, 4]), self.w), torch.size(A))',
  '$ = torch.layer_norm(A, [4], self.bias, self.bias, 0.5)',
  '$ = torch.softmax(A, -1)',
  '$ = torch.mul(torch.tanh(A), self.bias)',
  '$ = torch.sub(A, torch.mean(B, [2], True))',
  '$ = torch.where(torch.gt(given, 1), A, B)',
  '$ = torch.masked_fill(A, torch.lt(given, 1), 0.5)',
  '$ = torch.to(torch.mul(torch.to(A, 7), 0.5), 6)',
  '$ = torch.transpose(torch.conv1d(torch.transpose(A, 1, 2), self.taps, self.bias, [1], [1]), 1, 2)',
  '$ = torch.squeeze(torch.conv2d(torch.unsqueeze(A, 1), self.patch, None, [1, 1], [1, 1]), 1)',
  '$ = torch.scaled_dot_product_attention(A, B, B)',
  '$ = torch.matmul(torch.softmax(torch.mul(torch.matmul(A, torch.transpose(B, 1, 2)), 0.5), -1), B)',
  '$ = torch.einsum("abc,cd->abd", [A, self.w])',
  '$ = torch.gru(A, torch.zeros([1, torch.size(A, 0), 4]), [self.gates, self.gates], False, 1, 0., False, False, True)[0]',
];

const MIXING_ROWS = [
  '$ = torch.sub(A, torch.mean(B, [0]))',
  '$ = torch.div(A, torch.add(torch.max(torch.abs(B)), 1))',
  '$ = torch.mul(A, torch.sum(torch.to(given, 7)))\n$ = torch.div($, 100)',
  '$ = torch.cumsum(A, 0)',
  '$ = torch.softmax(A, 0)',
  '$ = torch.flip(torch.roll(A, [1], [0]), [1])',
  '$ = torch.view(torch.roll(torch.flatten(A), [1]), torch.size(A))',
  '$ = torch.slice(torch.cat([B, A], 0), 0, 1, torch.add(torch.size(A, 0), 1))',
  '$ = torch.sum(torch.stack([A, B], -1), [-1])',
  '$ = torch.sort(given, 1)[0]',
  '$ = torch.add(A, torch.size(A, 0))',
  '$ = torch.add(A, torch.sum(torch.masked_select(torch.tanh(B), torch.gt(given, 2))))',
];

// PyTorch's words for a bad id depend on how it has shared the bags among its threads. So bad ids go into one bag, and
// several bags get good ids and offsets that may be bad.
const BAGS = [0, 1, 2].flatMap((mode) =>
  [
    'torch.flatten(ids), torch.arange(1)',
    'torch.clamp(torch.flatten(ids), 0, 3), torch.mul(torch.arange(3), torch.clamp(torch.select(torch.flatten(ids), 0, 0), 0, 400))',
  ].map(
    (bags) =>
      `b$, _1$, _2$, _3$ = torch.embedding_bag(self.w, ${bags}, False, ${mode}, False, ${mode ? 'None' : 'torch.flatten(B)'}, False)\n$ = torch.add(A, torch.mean(b$, [0]))`,
  ),
);

const INDICES = [
  '$ = torch.view(torch.index_select(torch.reshape(A, [-1]), 0, torch.reshape(ids, [-1])), torch.size(A))',
  '$ = torch.index(torch.reshape(A, [-1]), [ids])',
  '$ = torch.index(torch.reshape(A, [-1]), [torch.sub(ids, 4)])',
  '$ = torch.index(self.bias, [ids])',
  '$ = torch.gather(A, 2, ids)',
  '$ = torch.embedding(self.w, torch.select(ids, 2, 0))',
  '$ = torch.embedding(torch.reshape(torch.repeat(A, [4, 1, 1]), [-1, 4]), torch.select(ids, 2, 1))',
  ...BAGS,
  '$ = torch.scatter_add(A, 2, ids, B)',
  '$ = torch.index_select(A, 2, torch.select(torch.select(ids, 0, 0), 0, 0))',
  '$ = torch.add(A, torch.select(B, 2, int(torch.max(ids))))',
];

const VIEWS = [
  '$ = torch.transpose(torch.contiguous(torch.transpose(A, 0, 2)), 0, 2)',
  '$ = torch.view(torch.view(A, [-1]), torch.size(A))',
  '$ = torch.reshape(torch.flatten(A, 0, 1), torch.size(A))',
  '$ = torch.contiguous(A)',
  '$ = torch.expand_as(torch.slice(A, 2, 0, 1), A)',
  '$ = torch.slice(torch.cat([A, B], 2), 2, 2, 6)',
  '$ = torch.chunk(torch.repeat(A, [1, 1, 2]), 2, 2)[1]',
  '$ = torch.dropout(torch.type_as(A, B), 0.5, False)',
  '$ = torch.as_strided(A, torch.size(A), [0, 0, 1], 0)',
  '$ = torch.add(A, torch.sum(torch.as_strided(B, [6], [1])))',
  '$ = torch.add(A, torch.storage_offset(B))',
  '$ = torch.neg(A) if torch.is_contiguous(B) else A',
  '$ = torch.squeeze_(torch.unsqueeze_(torch.clone(A), 0), 0)',
];

const WRITES = [
  '$ = torch.add_(A, B)',
  '$ = torch.mul_(A, 0.5)',
  '$ = torch.relu_(A)',
  '_$ = torch.fill_(torch.select(A, 1, 0), torch.mean(B))\n$ = A',
  '_$ = torch.copy_(torch.select(A, 2, 0), torch.select(given, 2, 1))\n$ = B',
  '$ = torch.add_(torch.zeros(torch.size(A)), A)',
  '$ = torch.ones_like(A)',
  '_$ = torch.index_put_(A, [torch.gt(given, 2)], torch.mean(B))\n$ = A',
  't$ = torch.mul(self.bias, 2)\n_$ = torch.add_(t$, torch.mean(A, [0, 1]))\n$ = torch.add(B, t$)',
  'l$ = [self.bias]\n_$ = torch.append(l$, A)\n$ = torch.add(l$[-1], torch.len(l$))',
  'd$ = {"k": self.bias}\n_$ = torch._set_item(d$, "k", A)\n$ = torch.add(d$["k"], B)',
];

const FIRST = 'torch.select(torch.flatten(given), 0, 0)';
const CONTROL = [
  `if bool(torch.gt(${FIRST}, 1)):\n  $ = torch.linear(A, self.w, None)\nelse:\n  $ = torch.add_(B, 1)`,
  'if torch.gt(torch.size(A, 1), 1):\n  $ = A\nelse:\n  $ = torch.neg(B)',
  `$ = A\nfor i$ in range(int(torch.clamp(torch.nan_to_num(${FIRST}), 0, 3))):\n  $ = torch.tanh(torch.linear($, self.w, None))`,
  '$ = A\nn$ = torch.sum(torch.gt(given, 2))\nwhile bool(torch.gt(n$, 0)):\n  $, n$ = torch.mul($, 0.9), torch.sub(n$, 2)',
  'l$ = [A]\nfor i$ in range(torch.size(A, 1)):\n  _$ = torch.append(l$, torch.mul(l$[-1], 0.5))\n$ = torch.mean(torch.stack(l$), [0])',
  `if bool(torch.eq(${FIRST}, 3)):\n  ops.prim.RaiseException("three")\n$ = A`,
  '$ = torch.add(A, torch.rand(torch.size(A)))',
  '$ = torch.dropout(A, 0.5, True)',
];

const STATE = [
  '$ = torch.add(A, self.kept)\nself.kept = torch.mean(torch.tanh(B), [0, 1])',
  '$ = torch.add(A, self.kept)\nself.kept = torch.select(torch.select(B, 0, 0), 0, -1)',
  '_$ = torch.add_(self.kept, torch.mean(A, [0, 1]))\n$ = torch.add(B, self.kept)',
  'self.other = self.kept\n$ = torch.add(A, self.other)',
  '$ = torch.add(A, self.other)',
  `if bool(torch.gt(${FIRST}, 1)):\n  self.calls = torch.add(self.calls, 1)\n$ = torch.add(A, self.calls)`,
];

const weight = (...shape: number[]) => ({
  shape,
  data: noise(
    shape.reduce((a, b) => a * b),
    shape.length,
  ).map((value) => value / 2),
});

function compose(steps: [string, number, number][], shown: number[]) {
  const name = (before: number, back: number) => (before - back < 1 ? 'x' : `v${before - back}`);
  const lines = steps.flatMap(([step, a, b], index) =>
    step
      .replace(/\bA\b/g, name(index, a))
      .replace(/\bB\b/g, name(index, b))
      .replaceAll('$', `v${index + 1}`)
      .split('\n'),
  );
  const results = [0, ...shown].map((back) => name(steps.length, back));
  const source = [
    'given = torch.clone(x)',
    'ids = torch.to(torch.nan_to_num(x), 4)',
    ...lines,
    `return [${results.join(', ')}]`,
  ];
  const attributes = {
    w: weight(4, 4),
    bias: weight(4),
    taps: weight(4, 4, 3),
    patch: weight(1, 1, 3, 3),
    gates: weight(12, 4),
  };
  return {
    file: scriptFile(source, { ...attributes, kept: weight(4), other: weight(4), calls: 0 }),
    [fc.toStringMethod]: () => `\n${source.join('\n')}\n`,
  };
}

const back = fc.constantFrom(0, 0, 0, 1, 2, 4);

function programsOf(...kinds: string[][]) {
  const step = fc.tuple(fc.noBias(fc.oneof(...kinds.map((kind) => fc.constantFrom(...kind)))), back, back);
  return fc
    .tuple(fc.array(step, { minLength: 1, maxLength: 7, size: 'max' }), fc.array(fc.nat(4), { maxLength: 2 }))
    .map(([steps, shown]) => compose(steps, shown));
}

const STATELESS = [ROW_WISE, ROW_WISE, MIXING_ROWS, INDICES, VIEWS, WRITES, CONTROL];
export const groupPrograms = programsOf(...STATELESS);
export const statefulPrograms = programsOf(...STATELESS, STATE, STATE, STATE);

// 4 is one past the end of a row, and 400 is past the end of any tensor here.
const poison = fc.constantFrom(null, null, null, null, null, Number.NaN, Number.POSITIVE_INFINITY, 4, -1, 400);
const shape = fc.tuple(
  fc.constantFrom(1, 1, 1, 2, 3),
  fc.constantFrom(1, 2, 3, 5),
  fc.constantFrom(...Array(15).fill(WIDTH), 3),
);
const member = fc.record({ seed: fc.nat(999), poison, shape });

function inputOf({ seed, poison: odd, shape: sizes }) {
  const data = noise(
    sizes.reduce((a, b) => a * b),
    seed,
  ).map((value) => Math.floor(Math.abs(value) * 15.99) / 4);
  if (odd !== null) data[seed % data.length] = odd;
  return tensor(data, sizes);
}

/** Inputs of one shape, or each of its own. */
export const groups = fc
  .tuple(fc.noBias(fc.array(member, { minLength: 2, maxLength: 12 })), fc.boolean())
  .map(([members, isUniform]) => members.map((each) => (isUniform ? { ...each, shape: members[0].shape } : each)))
  .map((members) => Object.assign(members.map(inputOf), { [fc.toStringMethod]: () => fc.stringify(members) }));
