// Loads a version's file as one Model, with a copy on each device that its config's `instance_group` asks for.
import { cudaStatus, startDriver } from '../../../bridge/devices.js';
import { type LoadOptions, loadCopies } from '../../../model/load.js';
import type { Model } from '../../../model/model.js';
import { hasCode } from '../../../support/errors.js';
import { messageOf } from '../../../support/text.js';
import { fileIn } from '../../config/config.js';
import type { ModelConfig } from '../../config/schema.js';
import { fileOf } from '../../config/versions.js';
import type { BackendContext } from '../backend.js';

interface Placement {
  readonly device: string;
  /** Calls that may run at once on the device. */
  readonly concurrency: number;
  /** Only KIND_AUTO asked for the device, so the server may choose another. */
  readonly isOptional: boolean;
}

const GRADIENT_OPERATOR = /^aten::(grad|backward)\b/;

function placementsOf({ instance_group }: ModelConfig, chosen: string | undefined): Placement[] {
  const placed = new Map<string, Placement>();
  for (const { kind, count, gpus } of instance_group.filter(({ passive }) => !passive)) {
    for (const device of chosen ? [chosen] : devicesOf(kind, gpus)) {
      const earlier = placed.get(device);
      const concurrency = (earlier?.concurrency ?? 0) + Math.max(count, 1);
      const isOptional = (earlier?.isOptional ?? true) && kind === 'KIND_AUTO' && !chosen && device !== 'auto';
      placed.set(device, { device, concurrency, isOptional });
    }
  }
  return placed.size > 0 ? [...placed.values()] : [{ device: chosen ?? 'auto', concurrency: 1, isOptional: false }];
}

function devicesOf(kind: string, gpus: readonly number[]): string[] {
  if (kind === 'KIND_CPU') return ['cpu'];
  if (kind === 'KIND_MODEL') return ['auto'];
  const { devices } = cudaStatus();
  if (kind === 'KIND_AUTO' && devices.length === 0) return ['auto'];
  const named = gpus.length > 0 ? gpus.map((index) => `cuda:${index}`) : devices.map(({ device }) => device);
  return named.length > 0 ? named : ['cuda'];
}

/** After a device error, retries without the last optional device, and on `auto` once no device is left. */
async function loadPlaced(context: BackendContext, options: LoadOptions, placements: Placement[]): Promise<Model> {
  try {
    const copies = placements.map(({ device, concurrency }) => ({ concurrency, ...options, device }));
    return await loadCopies(fileOf(context.source), copies);
  } catch (error) {
    const dropped = placements.findLast(({ isOptional }) => isOptional);
    if (!dropped || !hasCode(error, 'ERR_TORCH_DEVICE')) throw error;
    context.note(`It is loaded without ${dropped.device}, as KIND_AUTO allows. ${messageOf(error)}`);
    const others = placements.filter((each) => each !== dropped);
    if (others.length === 0) others.push({ ...dropped, device: 'auto', isOptional: false });
    return loadPlaced(context, options, others);
  }
}

async function loadWith(context: BackendContext, { device, ...options }: LoadOptions): Promise<Model> {
  const { config } = context.source;
  if (options.devices) return loadCopies(fileOf(context.source), [options]);
  if (config.instance_group.some(({ kind }) => kind !== 'KIND_CPU')) await startDriver([device ?? 'auto']);
  return loadPlaced(context, options, placementsOf(config, device));
}

export async function loadModel(context: BackendContext): Promise<Model> {
  const { config, source } = context.source;
  const opLibraries = config.model_operations?.op_library_filename.map((name) => fileIn(source.path, name));
  // `tensors` describes the served method, which may not be `forward`, so it is applied when that method is opened.
  const options = { opLibraries, ...source.origin.load, tensors: undefined };
  const model = await loadWith(context, options);
  // Triton keeps autograd off whatever INFERENCE_MODE says. A value of false only lets a model switch autograd on
  // inside itself, so `grad` is needed only by a model that computes gradients.
  const mayUseAutograd = /^(false|off|0)$/i.test(config.parameters.INFERENCE_MODE?.string_value ?? '');
  if (!mayUseAutograd || options.grad !== undefined) return model;
  if (!model.describe().operators.some((name) => GRADIENT_OPERATOR.test(name))) return model;
  await model.dispose();
  return loadWith(context, { ...options, grad: true });
}
