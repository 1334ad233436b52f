import type { InferenceService } from '../core/service.js';

/** OpenAI's clients require a time. A model's file has none, so this is when the process started. */
const CREATED = Math.floor(performance.timeOrigin / 1000);

const entryOf = (id: string) => ({ id, object: 'model', created: CREATED, owned_by: 'libtorch-node' });

export function listModels({ registry }: InferenceService) {
  const names = new Set(registry.versions.map(({ name }) => name));
  return { object: 'list', data: [...names].sort().map(entryOf) };
}

export const describeModel = (service: InferenceService, name: string) => entryOf(service.find(name, undefined).name);
