// Reads one model's folder: its config, and the versions that could be served.
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { quote } from '../protocol/errors.js';
import { bareText, CONFIG_FILE, chooseVersions, fileIn, ignoredIn, kindOf, parseConfig, readText } from './config.js';
import type { ModelConfig } from './schema.js';
import { fileError, type Note, type Source, statOf, TORCH_FILES, VERSION } from './sources.js';

export interface VersionSource {
  readonly source: Source;
  readonly version: string;
  readonly config: ModelConfig;
  /** The text of the config file, if there is one. */
  readonly configText: string | undefined;
  /** The names that the model's file may have. An ensemble has none. */
  readonly fileNames: readonly string[];
  readonly file: string | undefined;
  /** Changes when the file, the config or a file that the config names does. */
  readonly fingerprint: string;
}

export interface Versions {
  readonly config: ModelConfig;
  /** Highest first. The first `count` are served, and later ones are fallbacks for versions that are refused. */
  readonly candidates: readonly VersionSource[];
  readonly count: number;
}

const FILE_NAMES = { torch: TORCH_FILES, javascript: ['model.mjs', 'model.js', 'model.cjs'], ensemble: [] };

export const isBlank = (configText: string | undefined) => configText !== undefined && bareText(configText) === '';

export function fileOf({ version, file, fileNames }: VersionSource): string {
  if (file !== undefined) return file;
  const hint = fileNames === TORCH_FILES ? ' A model.mjs needs backend: "javascript" in its config.' : '';
  throw fileError(`Version ${version} has no file named ${fileNames.join(' or ')}.${hint}`);
}

export async function versionsOf(source: Source, note: Note): Promise<Versions> {
  const names = source.isFolder ? await readdir(source.path) : [];
  const configText = names.includes(CONFIG_FILE) ? await readText(join(source.path, CONFIG_FILE)) : undefined;
  // A model without a config gets batching by default, which is safe because lockstep changes no answer.
  const config = parseConfig(configText ?? 'dynamic_batching {}');
  const kind = kindOf(config);
  const fileNames = config.default_model_filename ? [config.default_model_filename] : FILE_NAMES[kind];
  const common = { source, config, configText, fileNames };
  if (!source.isFolder) {
    const only = { ...common, version: '1', file: source.path, fingerprint: await stampOf([source.path]) };
    return { config, candidates: [only], count: 1 };
  }

  const named = namedFiles(config);
  const shared = `${configText}\n${await stampOf(named.map((name) => fileIn(source.path, name)))}`;
  const describe = async (version: number, folder: string): Promise<VersionSource> => {
    const paths = fileNames.map((name) => fileIn(folder, name));
    const stats = await Promise.all(paths.map(statOf));
    const file = paths.find((_, index) => stats[index]);
    // A JavaScript step may import or read any file in its folder, so a change to any of them reloads it.
    const beside = kind === 'javascript' && file ? (await readdir(folder)).map((name) => join(folder, name)) : [];
    const fingerprint = `${await stampOf([...paths, ...beside])}\n${shared}`;
    return { ...common, version: String(version), file, fingerprint };
  };

  const numbered = names.filter((name) => VERSION.test(name)).map(Number);
  // MLServer has no version folders, and git keeps no empty one for an ensemble.
  const isFlat = numbered.length === 0 && (kind === 'ensemble' || fileNames.some((name) => names.includes(name)));
  const { allowed, count } = chooseVersions(config, isFlat ? [1] : numbered);
  const used = [CONFIG_FILE, ...named, ...(isFlat ? fileNames : [])].map((name) => name.split(/[/\\]/)[0]);
  for (const name of names) {
    const isOfStep = kind === 'javascript' && !/^v?\d/.test(name);
    if (name.startsWith('.') || VERSION.test(name) || used.includes(name) || isOfStep) continue;
    note(
      `Skipped ${JSON.stringify(join(source.path, name))}: it is no numbered version, and the config does not name it.`,
    );
  }
  const ignored = configText === undefined ? [] : ignoredIn(config, configText, source.name);
  if (ignored.length > 0) note(`Ignored in the config of ${quote(source.name)}: ${ignored.join(', ')}.`);
  if (isBlank(configText)) note(`The config of ${quote(source.name)} is empty.`);
  if (allowed.length === 0)
    throw fileError('There is no version to serve. Put model.pt in a folder named 1, and check version_policy.');
  const candidates = allowed.map((each) => describe(each, isFlat ? source.path : join(source.path, String(each))));
  return { config, candidates: await Promise.all(candidates), count };
}

/** The files that a config names, relative to the model's folder. */
function namedFiles({ output, model_warmup, model_operations, sequence_batching }: ModelConfig): string[] {
  const under = (folder: string, name: string | undefined) => (name ? [`${folder}/${name}`] : []);
  const samples = model_warmup.flatMap(({ inputs }) => Object.values(inputs));
  const states = sequence_batching?.state.flatMap(({ initial_state }) => initial_state) ?? [];
  return [
    ...output.flatMap(({ label_filename }) => label_filename || []),
    ...(model_operations?.op_library_filename ?? []),
    ...samples.flatMap(({ input_data_file }) => under('warmup', input_data_file)),
    ...states.flatMap(({ data_file }) => under('initial_state', data_file)),
  ];
}

async function stampOf(paths: readonly string[]): Promise<string> {
  const stats = await Promise.all(paths.map(statOf));
  return stats.map((each, index) => [paths[index], each?.ino, each?.size, each?.mtimeMs].join()).join('\n');
}
