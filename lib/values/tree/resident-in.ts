import { isPlainObject } from '../../support/objects.js';
import { ResidentTensor } from '../tensor/resident.js';

/** The ResidentTensors in a result, depth first. */
function residentIn(value: unknown, found: ResidentTensor[] = []): ResidentTensor[] {
  if (value instanceof ResidentTensor) found.push(value);
  else if (Array.isArray(value)) for (const item of value) residentIn(item, found);
  else if (value instanceof Map) for (const item of value.values()) residentIn(item, found);
  else if (isPlainObject(value)) for (const item of Object.values(value)) residentIn(item, found);
  return found;
}

export function retainResident<T>(value: T): T {
  for (const resident of residentIn(value)) resident.retain();
  return value;
}

export function disposeResident(value: unknown): void {
  for (const resident of residentIn(value)) resident.dispose();
}
