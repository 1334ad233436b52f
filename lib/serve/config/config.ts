import { readFile } from 'node:fs/promises';
import { basename, isAbsolute, join, relative, sep } from 'node:path';
import { fromText } from 'protobufjs/ext/textformat.js';
import { decodeText } from '../../support/decode.js';
import { TorchError } from '../../support/errors.js';
import { formatShape, messageOf } from '../../support/text.js';
import type { ConfiguredTensor } from '../binding/configured-tensors.js';
import { canReshape } from '../binding/contract.js';
import { quote } from '../protocol/errors.js';
import { DATATYPES, type Datatype, type TensorMetadata } from '../protocol/messages.js';
import { IGNORED_FIELDS, MODEL_CONFIG, type ModelConfig, type TensorConfig } from './schema.js';

export const CONFIG_FILE = 'config.pbtxt';

const PLATFORMS = ['', 'pytorch_libtorch', 'torch_aoti', 'torch_export'];

export function configError(problem: string): TorchError {
  return new TorchError('ERR_TORCH_MODEL_FILE', `${CONFIG_FILE}: ${problem}`);
}

/** Parses a config in protobuf's text format, and refuses settings that the server could not honour. */
export function parseConfig(text: string): ModelConfig {
  let config: ModelConfig;
  try {
    const message = fromText(MODEL_CONFIG, text);
    const plain = MODEL_CONFIG.toObject(message, { defaults: true, enums: String, longs: Number });
    config = JSON.parse(JSON.stringify(plain), (_key, value) => value ?? undefined);
  } catch (error) {
    throw configError(`${messageOf(error).replace(/^\./, '')}.`);
  }
  const problem = unsupportedIn(config);
  if (problem) throw configError(problem);
  return config;
}

export type ModelKind = 'torch' | 'javascript' | 'ensemble';

export function kindOf({ platform, backend, ensemble_scheduling }: ModelConfig): ModelKind {
  if (ensemble_scheduling || platform === 'ensemble') return 'ensemble';
  return backend === 'javascript' ? 'javascript' : 'torch';
}

function unsupportedIn(config: ModelConfig): string | undefined {
  const { platform, backend, runtime, sequence_batching: sequences } = config;
  const kind = kindOf(config);
  const foreign =
    kind === 'torch' && ((backend !== 'pytorch' && backend) || (!PLATFORMS.includes(platform) && platform));
  if (foreign) {
    const fix = foreign === 'python' ? ' Write this step in JavaScript, with backend: "javascript".' : '';
    return `the back end ${quote(foreign)} is not supported. Only PyTorch models, ensembles and JavaScript are.${fix}`;
  }
  if (runtime.endsWith('.py')) return 'models that run in Python are not supported. Export this one to a file.';
  if (sequences && (config.dynamic_batching || kind === 'ensemble')) {
    return `sequence_batching cannot go with ${kind === 'ensemble' ? 'an ensemble. Put it on a step' : 'dynamic_batching. Remove that'}.`;
  }
  if (sequences?.iterative_sequence) return 'iterative_sequence is not supported.';
  if (config.model_transaction_policy?.decoupled) return 'decoupled models are not supported.';
  if (config.batch_input.length + config.batch_output.length > 0) {
    return 'batch_input and batch_output are not supported. Send ragged inputs as name__values and name__offsets.';
  }
  return config.max_batch_size < 0 ? 'max_batch_size must be 0 or more.' : undefined;
}

/** Removes the comments and string literals from a config's text. */
export function bareText(text: string): string {
  return text.replace(/"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|#.*/g, ' ').trim();
}

/** Lists the settings of a config that this server ignores. */
export function ignoredIn(config: ModelConfig, text: string, name: string): string[] {
  const kind = kindOf(config);
  const { dynamic_batching: merging, sequence_batching: sequences } = config;
  const ignoredFields = bareText(text)
    .match(/\w+/g)
    ?.filter((word) => IGNORED_FIELDS.has(word));
  const parameters = kind === 'javascript' ? [] : Object.keys(config.parameters);
  return [
    ...new Set(ignoredFields),
    ...parameters
      .filter((key) => kind !== 'torch' || !['INFERENCE_MODE', 'CONTEXT_LENGTH', 'MAX_CACHE_BYTES'].includes(key))
      .map((key) => `the parameter ${quote(key)}`),
    config.name !== '' && config.name !== name && `the name ${quote(config.name)}`,
    kind !== 'torch' && merging && 'dynamic_batching',
    kind === 'ensemble' && config.instance_group.length > 0 && 'instance_group',
    (merging ?? sequences?.oldest)?.preferred_batch_size.length && 'preferred_batch_size',
    merging?.default_queue_policy?.timeout_action === 'DELAY' && 'timeout_action: DELAY',
    sequences?.oldest?.max_candidate_sequences && 'max_candidate_sequences (see --max-sequences)',
    config.instance_group.some(({ passive }) => passive) && 'passive instances',
  ].filter((each) => typeof each === 'string');
}

export function datatypeOf(name: string, configured: string): Datatype {
  const datatype = (configured === 'TYPE_STRING' ? 'BYTES' : String(configured).slice('TYPE_'.length)) as Datatype;
  if (!DATATYPES.includes(datatype)) throw configError(`${quote(name)} needs a data_type.`);
  return datatype;
}

export function configuredTensors(config: ModelConfig, side: 'input' | 'output'): ConfiguredTensor[] {
  const batch = config.max_batch_size > 0 ? [-1] : [];
  return config[side].map(({ name, data_type, dims, reshape, optional = false, allow_ragged_batch }, index, all) => {
    const refuse = (problem: string) => configError(`${side} ${name ? quote(name) : index + 1} ${problem}`);
    if (!name) throw refuse('needs a name.');
    if (all.findIndex((other) => other.name === name) < index) throw refuse('is listed twice.');
    if ([...dims, ...(reshape?.shape ?? [])].some((size) => size < -1)) throw refuse('has a size below -1.');
    if (reshape && !canReshape(dims, reshape.shape)) {
      throw refuse(`has the dims ${formatShape(dims)}, which cannot be reshaped to ${formatShape(reshape.shape)}.`);
    }
    return {
      name,
      datatype: datatypeOf(name, data_type),
      shape: [...batch, ...dims],
      modelShape: reshape && [...batch, ...reshape.shape],
      optional,
      ragged: Boolean(allow_ragged_batch) && batch.length > 0,
    };
  });
}

/** Describes a tensor in the config's format, for a model whose config does not list it. */
export function tensorConfig({ name, datatype, shape }: TensorMetadata, batched: boolean): TensorConfig {
  const data_type = datatype === 'BYTES' ? 'TYPE_STRING' : `TYPE_${datatype}`;
  return { name, data_type, dims: shape.slice(batched ? 1 : 0) };
}

/** The versions that the policy allows, highest first, and how many of them it wants served. */
export function chooseVersions({ version_policy: policy }: ModelConfig, present: readonly number[]) {
  const allowed = present.filter((version) => policy?.specific?.versions.includes(version) ?? true);
  const count = policy?.all || policy?.specific ? Infinity : policy?.latest?.num_versions || 1;
  return { allowed: allowed.sort((a, b) => b - a), count };
}

/** Reads a config or a file of labels, with any line ends. */
export async function readText(path: string): Promise<string> {
  const bytes = await readFile(path);
  try {
    return decodeText(bytes, basename(path)).replace(/\r\n?/g, '\n');
  } catch (cause) {
    throw new TorchError('ERR_TORCH_MODEL_FILE', messageOf(cause), { cause });
  }
}

/** The path of a file that a config names, which must lie in the folder. */
export function fileIn(folder: string, name: string): string {
  const path = join(folder, name);
  if (isAbsolute(name) || relative(folder, path).split(sep)[0] === '..') {
    throw configError(`${quote(name)} lies outside the model's folder.`);
  }
  return path;
}
