// The extra file in which `libtorch-node export` says what a model is for. docs/export-command.md lists its fields.
import { readRules, type Settings } from '../../batching/settings/options.js';
import { TorchError } from '../../support/errors.js';
import { getOrInsert, isPlainObject } from '../../support/objects.js';
import { messageOf } from '../../support/text.js';
import { record } from '../../values/input/options.js';
import { readAudioSection } from './audio.js';
import { readGenerationSection } from './generation.js';
import { readImageSection } from './image.js';
import { readPromptingSection } from './prompting.js';
import { readTextSection } from './text.js';

const FILE = 'libtorch-node.json';

type Fields = Readonly<Record<string, unknown>>;

/**
 * Version 1 said whether callers could be padded, which they never are. For a greedy model, `export` also wrote a topK
 * of 0 where transformers has 50, which matters once a caller passes a temperature.
 */
function fromVersion1(older: Fields): Fields {
  if (!isPlainObject(older.generation)) return older;
  const { sharesSteps, ...generation } = older.generation;
  const lostTopK = 'source' in older && sharesSteps !== undefined && generation.temperature === 0;
  return { ...older, generation: lostTopK ? { ...generation, topK: 50 } : generation };
}

/** The first turns version 1 into version 2, and so on. A new version adds one here. */
const MIGRATIONS: readonly ((older: Fields) => Fields)[] = [fromVersion1];
const VERSION = MIGRATIONS.length + 1;

/** The fields that this package reads, each with its check. Any others are for the user's program. */
const SECTIONS = {
  labels: (value: unknown) => (Array.isArray(value) ? value.map(String) : undefined),
  batching: (value: unknown): ReadonlyMap<string, Settings['rules']> =>
    new Map(
      Object.entries(record(value, 'batching')).map(([method, rules]) => [
        method,
        readRules(rules, `batching.${method}`),
      ]),
    ),
  task: String,
  source: String,
  quantize: String,
  text: readTextSection,
  prompting: readPromptingSection,
  image: readImageSection,
  audio: readAudioSection,
  generation: readGenerationSection,
};

type Sections = { [Name in keyof typeof SECTIONS]: ReturnType<(typeof SECTIONS)[Name]> };

function parse(contents: Buffer): Fields {
  const fields: unknown = JSON.parse(contents.toString());
  const version = isPlainObject(fields) ? fields.version : undefined;
  if (typeof version !== 'number' || !Number.isInteger(version) || version < 1) throw new Error('It has no version.');
  if (version > VERSION) {
    throw new Error(`It is of version ${version}, and this libtorch-node reads up to version ${VERSION}.`);
  }
  return MIGRATIONS.slice(version - 1).reduce((older, migrate) => migrate(older), fields as Fields);
}

/** Each section is checked when it is first needed, so that a mistake in one does not stop work that needs another. */
export class Manifest {
  readonly #contents: Buffer | undefined;
  readonly #checked = new Map<keyof Sections, unknown>();
  #fields: Fields | undefined;

  constructor(extraFiles: Readonly<Record<string, Buffer>>) {
    this.#contents = extraFiles[FILE];
  }

  /** Undefined where the file has no manifest, or the manifest has no such section. */
  get<Name extends keyof Sections>(name: Name): Sections[Name] | undefined {
    try {
      this.#fields ??= this.#contents ? parse(this.#contents) : {};
      const value = this.#fields[name];
      return value ? (getOrInsert(this.#checked, name, () => SECTIONS[name](value)) as Sections[Name]) : undefined;
    } catch (cause) {
      const fix = 'Export the model again with this version of libtorch-node.';
      const message = `The model's ${FILE} cannot be read. ${messageOf(cause).replace(/\.?$/, '.')} ${fix}`;
      throw new TorchError('ERR_TORCH_MODEL_FILE', message, { cause });
    }
  }
}
