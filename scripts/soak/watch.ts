import assert from 'node:assert/strict';
import { resolve } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { memory } from '../../dist/index.js';

const STAGES = 10;
const MEBIBYTE = 2 ** 20;

export const modelFile = (name: string): string => resolve(__dirname, '..', '..', 'models', `${name}.pt`);

/**
 * Runs `stage` ten times, with no help from the collector. Resident memory may peak in the second half at most
 * `slack` MiB above the first. A stage that returns no promise never lets the event loop turn.
 */
export async function assertLevelsOff(
  title: string,
  total: number,
  slack: number,
  stage: (count: number) => Promise<void> | undefined,
): Promise<void> {
  const resident: number[] = [];
  while (resident.length < STAGES) {
    const pending = stage(total / STAGES);
    if (pending) await pending;
    resident.push(Math.round(process.memoryUsage.rss() / MEBIBYTE));
  }
  console.log(`${total.toLocaleString('en')} ${title}: resident ${resident.join(', ')} MiB`);
  const growth = Math.max(...resident.slice(STAGES / 2)) - Math.max(...resident.slice(0, STAGES / 2));
  assert(growth <= slack, `Resident memory grew by ${growth} MiB in the second half.`);
}

/** Nothing native may be left once the collector has run. */
export async function assertAllFreed(): Promise<void> {
  const nothing = { models: 0, tensors: 0, bytes: 0 };
  for (let tries = 0; tries < 100 && !isDeepStrictEqual(memory(), nothing); tries++) {
    globalThis.gc?.();
    await setTimeout(20);
  }
  assert.deepEqual(memory(), nothing);
}
