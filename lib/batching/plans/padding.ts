import type { Decision, WatchedSite } from '../../bridge/descriptions.js';
import { sameItems } from '../../support/objects.js';
import { elementCount } from '../../values/tensor/dtypes.js';
import { Tensor } from '../../values/tensor/tensor.js';
import { copyBlock } from '../merge/blocks.js';
import { compare } from '../merge/compare.js';
import type { DissectedRequest } from '../merge/layout.js';
import { PlanFault } from '../merge/plan-fault.js';
import type { VerifierContext } from './verifier.js';
import { record, sitesById } from './watch.js';

/**
 * Throws a PlanFault where padding changes what goes into a comparison, an argmax or a maximum, or could win one. A
 * label often stays the same all the same, so results would not show it.
 */
export async function checkDecisions(context: VerifierContext, request: DissectedRequest, padTo: readonly number[]) {
  const alone = await record(context, 'decisions', [request]);
  if (!alone || alone.sites.length === 0) return;
  const padded = await record(context, 'decisions', [request], padTo);
  if (!padded) throw leaks('throws on a request that it takes alone');
  const left = request.layout.slots.some(({ padding }) => padding?.left);
  const paddedSites = sitesById(padded);
  for (const site of alone.sites) {
    const all = paddedSites.get(site.id)?.decisions ?? [];
    // A loop over the steps decides more often once padded.
    const theirs = left ? all.slice(-site.decisions.length) : all;
    for (const [index, own] of site.decisions.entries()) {
      const other = theirs[index];
      if (other) compareDecision(site, own, other, left, context.tolerance);
    }
  }
}

function leaks(problem: string): PlanFault {
  return Object.assign(new PlanFault('value', ['the model'], problem), { setting: ', once padded', inside: true });
}

function compareDecision(site: WatchedSite, alone: Decision, padded: Decision, left: boolean, tolerance: number): void {
  const { shape } = alone.input;
  const growth = padded.input.shape.map((size, axis) => size - (shape[axis] as number));
  if (growth.length !== shape.length || growth.some((steps) => steps < 0)) return;
  const start = growth.map((steps) => (left ? steps : 0));
  const grew = growth.some(Boolean);
  const own = grew ? new Tensor('float32', shape, new Float32Array(elementCount(shape))) : padded.input;
  if (grew) copyBlock(padded.input, own, start, true);
  if (compare(own, alone.input, tolerance)) throw leaks(`gives ${site.description} other values`);
  if (!grew || site.picks === 0 || !sameItems(alone.resultShape, padded.resultShape)) return;

  // The choice is made across the padding. That is safe only where the padding would lose against every real value.
  const strength = (value: number) => value * site.picks;
  const weakest = (own.data as Float32Array).reduce((least, value) => Math.min(least, strength(value)), Infinity);
  copyBlock(
    padded.input,
    new Tensor('float32', shape, new Float32Array(own.data.length).fill(Number.NaN)),
    start,
    false,
  );
  if ((padded.input.data as Float32Array).some((value) => strength(value) > weakest)) {
    throw leaks(`lets ${site.description} choose from the padding`);
  }
}
