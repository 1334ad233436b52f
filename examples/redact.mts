// Copies standard input, of any length, with the names of people blacked out.
import { text as readAll } from 'node:stream/consumers';
import { load } from 'libtorch-node';
import { tagger } from 'libtorch-node/tasks';

const text = await readAll(process.stdin);
const entities = await tagger(await load(process.argv[2] ?? 'bert-base-NER.pt2')).entities(text);
const isName = new Uint8Array(text.length);
for (const { label, start, end } of entities) if (label === 'PER') isName.fill(1, start, end);

// A model may mark only a part of a rare name, so any word that it touches goes whole.
const hide = (word: string, start: number) =>
  isName.subarray(start, start + word.length).includes(1) ? '█████' : word;
process.stdout.write(text.replace(/[\p{L}\p{M}]+/gu, hide));
