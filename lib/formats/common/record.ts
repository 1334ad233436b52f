// The extra file in which `libtorch-node export` says what a model is for. docs/export-command.md lists its fields.
import { TorchError } from '../../support/errors.js';
import { isPlainObject } from '../../support/objects.js';
import { messageOf } from '../../support/text.js';

export const RECORD_FILE = 'libtorch-node.json';
const RECORD_VERSION = 1;

export type ModelRecord = Readonly<Record<string, unknown>>;

function parse(contents: Uint8Array | string): ModelRecord {
  const record: unknown = JSON.parse(Buffer.from(contents).toString());
  if (!isPlainObject(record) || !Number.isInteger(record.version)) throw new Error('It has no version.');
  if (record.version === RECORD_VERSION) return record;
  throw new Error(`It is of version ${record.version}, and this libtorch-node reads version ${RECORD_VERSION}.`);
}

/** Gives `read` the record, which is empty for a file that has none, and blames the file for what `read` throws. */
export function readRecord<T>(
  extraFiles: Readonly<Record<string, Uint8Array | string>>,
  read: (record: ModelRecord) => T,
): T {
  const contents = extraFiles[RECORD_FILE];
  try {
    return read(contents === undefined ? {} : parse(contents));
  } catch (cause) {
    const fix = 'Export the model again with this version of libtorch-node.';
    const message = `The model's ${RECORD_FILE} cannot be read. ${messageOf(cause).replace(/\.?$/, '.')} ${fix}`;
    throw new TorchError('ERR_TORCH_MODEL_FILE', message, { cause });
  }
}
