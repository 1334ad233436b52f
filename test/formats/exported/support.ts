import { readFileSync } from 'node:fs';
import { onTestFinished } from 'vitest';
import { withBytes } from '../../../dist/formats/archive/bytes.js';
import { ZipArchive } from '../../../dist/formats/archive/zip.js';
import { load } from '../../../dist/index.js';
import { zip } from '../../../scripts/zip.js';
import { modelPath } from '../../helpers/index.js';

export const VERSIONS = ['2.11', '2.13', '2.16'];

export const archivePath = (name: string, version = '2.13') => modelPath(`exported/${version}/${name}.pt2`);

/** Loads a committed archive, or the bytes of one, for the current test. */
export async function open(source: string | Buffer, options = {}, version = '2.13') {
  const model = await load(typeof source === 'string' ? archivePath(source, version) : source, {
    device: 'cpu',
    ...options,
  });
  onTestFinished(() => model.dispose());
  return model;
}

/** By their names below the top folder. */
export const recordsOf = (name: string) => recordsIn(readFileSync(archivePath(name)));

export function recordsIn(file: Buffer): Record<string, Buffer> {
  return withBytes(file, (bytes) => {
    const archive = new ZipArchive(bytes);
    return Object.fromEntries(archive.names.map((each) => [each.slice(each.indexOf('/') + 1), archive.read(each)]));
  });
}

export const archiveOf = (records, method?) =>
  zip(
    Object.fromEntries(Object.entries(records).map(([name, content]) => [`archive/${name}`, content as Buffer])),
    method,
  );

// JSON.parse would round the 2^63 - 1 that ends a slice.
const LARGEST = '9223372036854775807';
export const parseRecord = (text) => JSON.parse(String(text).replaceAll(LARGEST, '"LARGEST"'));
export const printRecord = (value) => JSON.stringify(value).replaceAll('"LARGEST"', LARGEST);

export const PROGRAM = 'models/model.json';
export const WEIGHTS = 'data/weights/model_weights_config.json';

/** An archive with a change made to its JSON, and with the right checksums. */
export function edited(name: string, change: (parts) => unknown): Buffer {
  const records: Record<string, Buffer | string> = recordsOf(name);
  const [program, weights] = [parseRecord(records[PROGRAM]), parseRecord(records[WEIGHTS])];
  delete records[PROGRAM];
  delete records[WEIGHTS];
  const { graph } = program.graph_module;
  const node = (target: string) => graph.nodes.find((each) => each.target.includes(target));
  change({ program, graph, node, weights: weights.config, records });
  return archiveOf({ [PROGRAM]: printRecord(program), [WEIGHTS]: printRecord(weights), ...records });
}
