// Damages the JSON of real torch.export archives, and gives them to the real loader. A crash ends the test's process.
import assert from 'node:assert/strict';
import { appendFileSync } from 'node:fs';
import fc from 'fast-check';
import { test, vi } from 'vitest';
import { loadSync, TorchError } from '../../dist/index.js';
import { archiveOf, PROGRAM, parseRecord, printRecord, recordsOf } from '../formats/exported/support.js';
import { readAnswers } from '../helpers/index.js';
import { check } from './support.js';

const answers = readAnswers('exported/2.13');
const archives = Object.keys(answers).map((name) => ({ name, records: recordsOf(name) }));
vi.spyOn(process, 'emitWarning').mockImplementation(() => {});

/** Every position in a JSON value, as its container and key. Most metadata of intermediate tensors is left out. */
function placesIn(holder, found: [holder: object, key: string][] = []) {
  for (const [key, value] of Object.entries(holder)) {
    found.push([holder, key]);
    const inner = key === 'tensor_values' ? Object.values(value ?? {}).slice(0, 3) : value;
    if (typeof value === 'object' && value !== null && key !== 'metadata') placesIn(inner, found);
  }
  return found;
}

const NUMBERS = [0, 1, 2, 3, -1, -2, -5, 7, 13, 64, 2 ** 40, -(2 ** 40), 'LARGEST', 0.5];
const ODD = [null, true, '', 'x', [], {}, { as_none: true }, { as_int: 0 }, { as_ints: [] }, { as_tensors: [] }];

/** Most changes keep the JSON's structure, because the reader would otherwise refuse nearly all of them at once. */
function damage(document, [how, where, what]: number[]) {
  const places = placesIn(document);
  const numbers = places.filter(([holder, key]) => typeof holder[key] === 'number' && key !== 'kind');
  const pool = how < 4 && numbers.length > 0 ? numbers : places;
  if (pool.length === 0) return;
  const [holder, key] = pool[where % pool.length];
  const alike = places.filter(([, other]) => other === key);
  const [donor] = alike[what % alike.length];
  if (how < 4) holder[key] = NUMBERS[what % NUMBERS.length];
  else if (how < 8) holder[key] = structuredClone(donor[key]);
  else if (how === 8) holder[key] = structuredClone(ODD[what % ODD.length]);
  else if (Array.isArray(holder)) holder.splice(Number(key), 1);
  else delete holder[key];
}

/** Whether the archive could be loaded and called. */
async function tryArchive(name: string, records): Promise<boolean> {
  let model: ReturnType<typeof loadSync> | undefined;
  try {
    model = loadSync(archiveOf(records), { device: 'cpu' });
    // A changed condition may never end a loop.
    if (!name.startsWith('loops')) model.forwardSync(...answers[name].calls[0].args);
    return true;
  } catch (error) {
    assert.ok(error instanceof TorchError, String(error));
    return false;
  } finally {
    await model?.dispose();
  }
}

const any = fc.noBias(fc.nat(1e6));

test('a damaged graph or list of weights gives a TorchError, or runs', async () => {
  const change = fc.tuple(fc.noBias(fc.nat(9)), any, any);
  const outcomes = new Set<boolean>();
  await check(
    fc.asyncProperty(any, any, fc.array(change, { minLength: 1, maxLength: 3 }), async (which, part, changes) => {
      const { name, records } = archives[which % archives.length];
      const configs = Object.keys(records).filter((each) => each.endsWith('_config.json'));
      const record = part % 8 < 2 ? configs[part % 8] : PROGRAM;
      const document = parseRecord(records[record]);
      for (const each of changes) damage(document, each);
      // After a crash, the last line of this file says what caused it.
      if (process.env.FUZZ_LOG) appendFileSync(process.env.FUZZ_LOG, `${name} ${record} ${printRecord(changes)}\n`);
      outcomes.add(await tryArchive(name, { ...records, [record]: printRecord(document) }));
    }),
  );
  assert.equal(outcomes.size, 2);
});

test('damaged text gives a TorchError, or runs', async () => {
  const write = fc.tuple(any, fc.constantFrom(...'"\\{}[],:-0e\0\xff'));
  await check(
    fc.asyncProperty(any, fc.array(write, { maxLength: 3 }), fc.option(any), async (which, writes, kept) => {
      const { name, records } = archives[which % archives.length];
      const text = Buffer.from(records[PROGRAM]);
      for (const [at, character] of writes) text.write(character, at % text.length, 'latin1');
      await tryArchive(name, {
        ...records,
        [PROGRAM]: kept === null || kept % 4 > 0 ? text : text.subarray(0, kept % text.length),
      });
    }),
  );
});
