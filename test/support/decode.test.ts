import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { decodeText, toUtf8 } from '../../dist/support/decode.js';

const TEXT = 'é😀\uFFFD\r\nb';
const utf16 = (text: string) => Buffer.from(text, 'utf16le');

test.each([
  ['UTF-8', Buffer.from(TEXT)],
  ['UTF-8 with a BOM', Buffer.from(`\uFEFF${TEXT}`)],
  ['UTF-16LE', utf16(`\uFEFF${TEXT}`)],
  ['UTF-16BE', utf16(`\uFEFF${TEXT}`).swap16()],
])('%s is read whole, and as a stream that is cut anywhere after the BOM', async (_, bytes) => {
  expect(decodeText(bytes, 'a.txt')).toBe(TEXT);
  for (let cut = 3; cut <= bytes.length; cut++) {
    expect(await buffer(toUtf8([bytes.subarray(0, cut), bytes.subarray(cut)], 'a.txt'))).toEqual(Buffer.from(TEXT));
  }
});

test.each([
  ['Latin-1', Buffer.from('chèvre', 'latin1'), 'a.txt is not UTF-8 text'],
  ['half a surrogate pair', utf16('\uFEFFa\uD800b'), 'a.txt is not UTF-16LE text'],
  ['UTF-16 without a BOM', utf16('cat'), 'a.txt holds NUL characters'],
])('%s is refused with its cause', (_, bytes, message) => {
  expect(() => decodeText(bytes, 'a.txt')).toThrow(message);
});
