import { readFileSync } from 'node:fs';
import { tensor } from '../../dist/index.js';
import { modelPath } from './paths.js';

/** What `write_answers` in models/support.py wrote, as the JavaScript values the package takes and returns. */
export function readAnswers(name: string) {
  return JSON.parse(readFileSync(modelPath(`${name}.json`), 'utf8'), (_key, value) => decode(value));
}

function decode(value) {
  if (value === null || typeof value !== 'object') return value;
  if ('$bigint' in value) return BigInt(value.$bigint);
  if ('$number' in value) return Number(value.$number);
  if ('$bytes' in value) return Buffer.from(value.$bytes, 'hex');
  if ('$map' in value) return new Map(value.$map);
  if ('$object' in value) return Object.fromEntries(value.$object);
  if ('$tensor' in value) return tensor(elements(value.$tensor, value.data), value.shape, value.$tensor);
  return value;
}

function elements(dtype: string, data) {
  if (dtype === 'complex64') return Float32Array.from(data);
  if (dtype === 'complex128') return Float64Array.from(data);
  return dtype.endsWith('int64') ? data.map(BigInt) : data;
}
