import type { Batcher } from '../../batching/batcher.js';
import type { BatcherOptions } from '../../batching/settings/options.js';
import { cudaStatus } from '../../bridge/devices.js';
import { type LoadOptions, load } from '../../model/load.js';
import type { Method } from '../../model/method.js';
import type { Model } from '../../model/model.js';
import { DEFAULT_LIMITS } from '../protocol/limits.js';
import { fileIn } from './config.js';
import type { ModelConfig } from './config-schema.js';
import type { VersionSource } from './sources.js';

/** A version's copy on one device. */
export interface Instance {
  readonly model: Model;
  readonly method: Method;
  readonly batcher: Batcher;
  /** Requests that are queued or running. */
  pending: number;
}

/** How many calls may run at once on each device. */
function placements({ instance_group }: ModelConfig, chosen: string | undefined): Map<string, number> {
  const counts = new Map<string, number>();
  for (const { kind, count, gpus } of instance_group.filter(({ passive }) => !passive)) {
    for (const device of chosen ? [chosen] : devicesOf(kind, gpus)) {
      counts.set(device, (counts.get(device) ?? 0) + Math.max(count, 1));
    }
  }
  return counts.size > 0 ? counts : new Map([[chosen ?? 'auto', 1]]);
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
    ...(/^(false|0)$/i.test(config.parameters.INFERENCE_MODE?.string_value ?? '') && { grad: true }),
    ...(libraries.length > 0 && { opLibraries: libraries.map((name) => fileIn(source.path, name)) }),
    ...source.origin.load,
  };
}

export function batcherOptions({ config, source }: VersionSource): BatcherOptions & { maxQueueSize: number } {
  const { dynamic_batching: merging, max_batch_size } = config;
  const maxBatchSize = merging ? max_batch_size : 1;
  const { maxQueueSize = merging?.default_queue_policy?.max_queue_size, ...given } = source.origin.batch ?? {};
  return {
    ...(maxBatchSize > 0 && { maxBatchSize }),
    maxDelayMs: (merging?.max_queue_delay_microseconds ?? 0) / 1000,
    maxQueueSize: maxQueueSize || DEFAULT_LIMITS.maxQueueSize,
    ...given,
  };
}

export async function openInstances(version: VersionSource): Promise<Instance[]> {
  const { tensors, ...options } = loadOptions(version);
  const models: Model[] = [];
  try {
    for (const [device, concurrency] of placements(version.config, options.device)) {
      const model = await load(version.file, { concurrency, ...options, device });
      models.push(model);
      // Copies would each keep a state of their own.
      if (model.stateful) break;
    }
    return models.map((model) => {
      const method = model.method(version.source.origin.method ?? 'forward', { tensors });
      return { model, method, batcher: method.batcher(batcherOptions(version)), pending: 0 };
    });
  } catch (error) {
    await Promise.all(models.map((model) => model.dispose()));
    throw error;
  }
}

/** Lets accepted requests finish. */
export async function closeInstances(instances: readonly Instance[]): Promise<void> {
  await Promise.all(instances.map(({ model, batcher }) => batcher.close().then(() => model.dispose())));
}
