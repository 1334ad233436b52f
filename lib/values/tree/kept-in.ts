import { isPlainObject } from '../../support/objects.js';
import { KeptTensor } from '../tensor/kept.js';

/** The KeptTensors in a result, depth first. */
function keptIn(value: unknown, found: KeptTensor[] = []): KeptTensor[] {
  if (value instanceof KeptTensor) found.push(value);
  else if (Array.isArray(value)) for (const item of value) keptIn(item, found);
  else if (value instanceof Map) for (const item of value.values()) keptIn(item, found);
  else if (isPlainObject(value)) for (const item of Object.values(value)) keptIn(item, found);
  return found;
}

export function retainKept<T>(value: T): T {
  for (const kept of keptIn(value)) kept.retain();
  return value;
}

export function disposeKept(value: unknown): void {
  for (const kept of keptIn(value)) kept.dispose();
}
