import { addon } from '../../../bridge/addon.js';
import { cudaStatus, startDriver } from '../../../bridge/devices.js';
import { perform } from '../../../bridge/operations.js';
import { writeValues } from '../../../bridge/writer.js';
import { type LoadOptions, load } from '../../../model/load.js';
import { Method } from '../../../model/method.js';
import type { Model } from '../../../model/model.js';
import { hasCode } from '../../../support/errors.js';
import { messageOf } from '../../../support/text.js';
import { fileIn } from '../../config/config.js';
import type { ModelConfig } from '../../config/schema.js';
import { fileOf, type VersionSource } from '../../config/versions.js';
import type { BackendContext } from '../backend.js';

/** A version's copy on one device. */
export interface Instance {
  readonly model: Model;
  readonly method: Method;
  /** Resolves when the model has come to a call that is made now. */
  nextTurn(): Promise<void>;
  /** Requests that are queued or running, and sequences that are open. */
  pending: number;
}

interface Placement {
  /** Calls that may run at once. */
  concurrency: number;
  /** The config leaves the choice of device to the server. */
  isAuto: boolean;
}

const DIFFERENTIATES = /^aten::(grad|backward)\b/;

function placements({ instance_group }: ModelConfig, chosen: string | undefined): Map<string, Placement> {
  const placed = new Map<string, Placement>();
  for (const { kind, count, gpus } of instance_group.filter(({ passive }) => !passive)) {
    for (const device of chosen ? [chosen] : devicesOf(kind, gpus)) {
      const { concurrency = 0, isAuto = !chosen } = placed.get(device) ?? {};
      placed.set(device, { concurrency: concurrency + Math.max(count, 1), isAuto: isAuto && kind === 'KIND_AUTO' });
    }
  }
  return placed.size > 0 ? placed : new Map([[chosen ?? 'auto', { concurrency: 1, isAuto: false }]]);
}

function devicesOf(kind: string, gpus: readonly number[]): string[] {
  if (kind === 'KIND_CPU') return ['cpu'];
  if (kind === 'KIND_MODEL') return ['auto'];
  const { devices } = cudaStatus();
  if (kind === 'KIND_AUTO' && devices.length === 0) return ['auto'];
  const named = gpus.length > 0 ? gpus.map((index) => `cuda:${index}`) : devices.map(({ device }) => device);
  return named.length > 0 ? named : ['cuda'];
}

function loadOptions({ config, source }: VersionSource): LoadOptions {
  const libraries = config.model_operations?.op_library_filename ?? [];
  return {
    ...(libraries.length > 0 && { opLibraries: libraries.map((name) => fileIn(source.path, name)) }),
    ...source.origin.load,
  };
}

/**
 * Triton keeps autograd off whatever INFERENCE_MODE says. With it false, though, a model can switch autograd on
 * inside itself, and only one that takes gradients has a use for that.
 */
async function loadCopy(version: VersionSource, options: LoadOptions): Promise<Model> {
  const model = await load(fileOf(version), options);
  const leavesInference = /^(false|off|0)$/i.test(version.config.parameters.INFERENCE_MODE?.string_value ?? '');
  if (!leavesInference || options.grad !== undefined) return model;
  if (!model.describe().operators.some((name) => DIFFERENTIATES.test(name))) return model;
  await model.dispose();
  return load(fileOf(version), { ...options, grad: true });
}

/** Adds each copy to `models` as it loads, so that the caller can free them after a failure. */
async function loadCopies(
  { source: version, note }: BackendContext,
  options: LoadOptions,
  models: Model[],
): Promise<void> {
  if (options.devices) {
    const { device: _, ...onDevices } = options;
    models.push(await loadCopy(version, onDevices));
    return;
  }
  const mayUseGpu = version.config.instance_group.some(({ kind }) => kind !== 'KIND_CPU');
  if (mayUseGpu) await startDriver([options.device ?? 'auto']);
  for (const [device, { concurrency, isAuto }] of placements(version.config, options.device)) {
    let model: Model;
    try {
      model = await loadCopy(version, { concurrency, ...options, device });
    } catch (error) {
      if (!isAuto || device === 'auto' || !hasCode(error, 'ERR_TORCH_DEVICE')) throw error;
      note(`It cannot use ${device}, and KIND_AUTO allows another device. ${messageOf(error)}`);
      if (models.length === 0) models.push(await loadCopy(version, { concurrency, ...options, device: 'auto' }));
      return;
    }
    models.push(model);
    // Copies would each keep a state of their own.
    if (model.stateful && !version.config.sequence_batching) return;
  }
}

/**
 * An aborted call rejects at once, though it may still be running. A call with the wrong number of arguments shows
 * when the model is free: it waits for its turn like any other, and is then refused without running anything.
 */
function turnOf(method: Method): () => Promise<void> {
  const { model, path } = Method.invokerOf(method);
  const { handle, signature } = model.open(path, 'plain');
  const tooMany = Array<null>(signature.parameters.length + 2).fill(null);
  const ignore = () => {};
  return () =>
    perform((ticket) => {
      const { tape, attachments } = writeValues(tooMany);
      return addon().call(ticket, handle, tape, attachments, undefined);
    }).then(ignore, ignore);
}

export async function openInstances(context: BackendContext): Promise<Instance[]> {
  const { tensors, ...options } = loadOptions(context.source);
  const models: Model[] = [];
  try {
    await loadCopies(context, options, models);
    return models.map((model) => {
      const method = model.method(context.source.source.origin.method ?? 'forward', { tensors });
      return { model, method, nextTurn: turnOf(method), pending: 0 };
    });
  } catch (error) {
    await Promise.all(models.map((model) => model.dispose()));
    throw error;
  }
}

export function leastBusy<Copy extends Instance>(instances: readonly Copy[]): Copy {
  return instances.reduce((best, each) => (each.pending < best.pending ? each : best));
}

export function platformOf({ source }: BackendContext, [first]: readonly Instance[]): string {
  return source.config.platform || (first as Instance).model.describe().format.platform;
}

/** Lets the calls that the models have accepted finish. */
export async function closeInstances(instances: readonly Instance[]): Promise<void> {
  await Promise.all(instances.map(({ model }) => model.dispose()));
}
