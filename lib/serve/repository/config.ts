import { isAbsolute, join, relative, sep } from 'node:path';
import { fromText } from 'protobufjs/ext/textformat.js';
import { TorchError } from '../../support/errors.js';
import { messageOf, spellShape } from '../../support/text.js';
import type { ConfiguredTensor } from '../binding/configured-inputs.js';
import { canReshape } from '../binding/contract.js';
import { quote } from '../protocol/errors.js';
import { DATATYPES, type Datatype, type TensorMetadata } from '../protocol/messages.js';
import { MODEL_CONFIG, type ModelConfig, type TensorConfig } from './config-schema.js';

export const CONFIG_FILE = 'config.pbtxt';

const PLATFORMS = ['', 'pytorch_libtorch', 'torch_aoti'];

export function configError(problem: string): TorchError {
  return new TorchError('ERR_TORCH_MODEL_FILE', `${CONFIG_FILE}: ${problem}`);
}

/** Reads protobuf text, and refuses what we would not serve as it says. */
export function parseConfig(text: string): ModelConfig {
  let config: ModelConfig;
  try {
    const message = fromText(MODEL_CONFIG, text.replace(/^\uFEFF/, ''));
    const plain = MODEL_CONFIG.toObject(message, { defaults: true, enums: String, longs: Number });
    config = JSON.parse(JSON.stringify(plain), (_key, value) => value ?? undefined);
  } catch (error) {
    throw configError(`${messageOf(error).replace(/^\./, '')}.`);
  }
  const problem = unsupportedIn(config);
  if (problem) throw configError(problem);
  return config;
}

function unsupportedIn(config: ModelConfig): string | undefined {
  const { platform, backend, runtime } = config;
  if (config.ensemble_scheduling || platform === 'ensemble') {
    return 'ensembles are not supported. Script the steps into one model, or call them in turn.';
  }
  const foreign = (backend !== 'pytorch' && backend) || (!PLATFORMS.includes(platform) && platform);
  if (foreign) return `the back end ${quote(foreign)} is not supported. Only PyTorch models are.`;
  if (runtime.endsWith('.py')) return 'models that run in Python are not supported. Export this one to a file.';
  if (config.sequence_batching) return 'sequence_batching is not supported. Pass the state as an input and an output.';
  if (config.model_transaction_policy?.decoupled) return 'decoupled models are not supported.';
  if (config.batch_input.length + config.batch_output.length > 0) {
    return 'batch_input and batch_output are not supported. Send ragged inputs as name__values and name__offsets.';
  }
  return config.max_batch_size < 0 ? 'max_batch_size must be 0 or more.' : undefined;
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
      throw refuse(`has the dims ${spellShape(dims)}, which cannot be reshaped to ${spellShape(reshape.shape)}.`);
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

/** The config's form of a tensor that the config does not list. */
export function tensorConfig({ name, datatype, shape }: TensorMetadata, batched: boolean): TensorConfig {
  const data_type = datatype === 'BYTES' ? 'TYPE_STRING' : `TYPE_${datatype}`;
  return { name, data_type, dims: shape.slice(batched ? 1 : 0) };
}

/** The versions to serve, in ascending order, of those that are there. */
export function chooseVersions({ version_policy: policy }: ModelConfig, present: readonly number[]): number[] {
  const ascending = present.toSorted((a, b) => a - b);
  if (policy?.all) return ascending;
  if (!policy?.specific) return ascending.slice(-(policy?.latest?.num_versions || 1));
  const { versions } = policy.specific;
  return ascending.filter((version) => versions.includes(version));
}

/** The path of a file that a config names, which must lie in the folder. */
export function fileIn(folder: string, name: string): string {
  const path = join(folder, name);
  if (isAbsolute(name) || relative(folder, path).split(sep)[0] === '..') {
    throw configError(`${quote(name)} lies outside the model's folder.`);
  }
  return path;
}
