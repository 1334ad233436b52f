import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { root } from '../helpers/index.js';
import { publicDeclarations } from './declarations.js';

const current = publicDeclarations(join(root, 'dist'));
const paragraphs = (text: string) =>
  text
    .trim()
    .split('\n\n')
    .map((paragraph) => paragraph.split('\n'));

// Released declarations that now accept more, with what stands in their place.
const WIDENED = [
  ['    verify?: boolean;', "    verify?: boolean | 'results';"],
  ['Named, options?: {\n        signal?: AbortSignal;\n    })', 'Named, options?: RunOptions)'],
  ['string | URL | Uint8Array', 'string | URL | Uint8Array | ArrayBufferLike'],
  ['(number | bigint | boolean | {\n    re: number;\n    im: number;\n} | Rows)', '(Scalar | Rows)'],
  // With its default dtype, each of these is the type that it was.
  ['class Tensor {', 'class Tensor<D extends DType = DType> {'],
  ['readonly data: TensorData;', 'readonly data: DataOf<D>;'],
  ['type Element = number | bigint | boolean | Complex;\n\n', ''],
  ['NestedArray<Element>', 'NestedArray<ElementOf<D>>'],
  ['item<T = Element>', 'item<T = ElementOf<D>>'],
];

test('the public types are the recorded ones (after a change that is meant, run vitest with -u)', async () => {
  await expect(current).toMatchFileSnapshot('api.txt');
});

test('every declaration of the release is still there, with all its members', () => {
  // A function may have gained overloads before its own.
  const now = new Map(paragraphs(current).flatMap((lines) => lines.map((line) => [line, lines])));
  const recorded = readFileSync(join(__dirname, 'released', 'api.txt'), 'utf8');
  const released = paragraphs(WIDENED.reduce((text, [before, after]) => text.replaceAll(before, after), recorded));
  expect(released.length).toBeGreaterThan(50);
  for (const lines of released) expect(now.get(lines[0]), lines[0]).toEqual(expect.arrayContaining(lines));
});
