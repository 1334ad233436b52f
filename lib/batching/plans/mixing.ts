import type { Recording, WatchedSite } from '../../bridge/descriptions.js';
import { sameItems } from '../../support/objects.js';
import { roundingAllowance } from '../merge/compare.js';
import { type DissectedRequest, paddedLengths, rowsOf } from '../merge/layout.js';
import { PlanFault } from '../merge/plan-fault.js';
import * as made from './probes.js';
import type { VerifierContext } from './verifier.js';
import { type Guard, narrowGuard, record, sitesById } from './watch.js';

// Finds the operator at which requests meet, whether or not a result shows it yet. It needs no table of operators.

function mixesAt({ description }: WatchedSite, how: string): PlanFault {
  return Object.assign(new PlanFault('value', ['the model'], `mixes requests: ${description} ${how}`), {
    mixes: true,
    inside: true,
  });
}

/**
 * Throws a PlanFault that names the operator. Otherwise returns the guard without the branches that these requests
 * take, or undefined where the model would not run. `batch` is where the samples come from.
 */
export async function checkRowsStayApart(
  context: VerifierContext,
  samples: readonly DissectedRequest[],
  batch: readonly DissectedRequest[],
  known: Guard | undefined,
): Promise<Guard | undefined> {
  const [first, ...others] = samples as [DissectedRequest, ...DissectedRequest[]];
  const seen = await checkGrowth(context, first, rowsOf(batch));
  if (!seen) return undefined;
  let guard = narrowGuard(known, seen);
  await checkCrossing(context, first, others[0] ?? first, batch);
  for (const [index, other] of others.entries()) {
    const own = guard.unwatched.length > 0 && (await checkGrowth(context, other, rowsOf(batch)));
    const narrowed = own ? narrowGuard(guard, own) : guard;
    if (index > 0 && narrowed.unwatched.length < guard.unwatched.length)
      await checkCrossing(context, first, other, batch);
    guard = narrowed;
  }
  return guard;
}

/** Whatever is computed from the requests' values must grow with their number. `x.max()` and `mean(0)` do not. */
async function checkGrowth(context: VerifierContext, request: DissectedRequest, rows: number) {
  const copies = (count: number) => record(context, 'samples', Array<DissectedRequest>(count).fill(request));
  const two = await copies(2);
  if (!two) return undefined;
  // Three is the better witness, since a model may treat one row apart. But a check must not outgrow its batch by much.
  const three = request.rows * 3 <= Math.max(rows, 3) ? await copies(3) : undefined;
  const [fewer, more] = three ? [two, three] : [await copies(1), two];
  if (!fewer) return undefined;
  const larger = sitesById(more);
  const stunted = fewer.sites.find(
    ({ id, fromRequests, elements }) => fromRequests && elements > 0 && larger.get(id)?.elements === elements,
  );
  if (stunted) throw mixesAt(stunted, 'gives one value for all of them');
  // A branch is cleared only if both calls took it.
  const unwatched = [...new Set([...fewer.unwatched, ...more.unwatched])].sort((a, b) => a - b);
  return { ...two, unwatched };
}

function haveSameSizes(a: DissectedRequest, b: DissectedRequest): boolean {
  return (
    sameItems(a.counts, b.counts) && a.itemSizes === b.itemSizes && sameItems(paddedLengths([a]), paddedLengths([b]))
  );
}

/** A real request that could take this one's place. The first of `company` that fits is chosen. */
function realStandIns(request: DissectedRequest, company: readonly DissectedRequest[]): DissectedRequest[] {
  const real = company.find((other) => haveSameSizes(other, request) && made.differInData(other, request));
  return real ? [real] : [];
}

/** Real requests can be too alike: images that all peak at 255 share an int8 scale. The model may refuse some. */
function madeUpStandIns(request: DissectedRequest): DissectedRequest[] {
  const changes = made.mayHoldLengths(request) ? [made.scaleUp(8)] : [made.scaleUp(8), made.halve, made.zero];
  return changes.flatMap((change) => made.neighbourOf(request, change) ?? []);
}

/** No element may change with both of two requests. That finds `cummax(0)`, and a scale taken from the whole batch. */
async function checkCrossing(
  context: VerifierContext,
  first: DissectedRequest,
  second: DissectedRequest,
  batch: readonly DissectedRequest[],
): Promise<void> {
  const [a, b] = [await made.bringToHost(first), await made.bringToHost(second)];
  // Trading places comes first: it shows a sort, whichever of the two is larger.
  const company = batch.every(made.isReadable) ? [a, b, ...batch] : [a, b];
  const both = await record(context, 'samples', [a, b]);
  if (!both) return;
  const firstToRun = async (others: DissectedRequest[], pairWith: (other: DissectedRequest) => DissectedRequest[]) => {
    for (const other of others) {
      const seen = await record(context, 'samples', pairWith(other));
      if (seen) return { other, seen };
    }
    return undefined;
  };
  for (const standIns of [(request: DissectedRequest) => realStandIns(request, company), madeUpStandIns]) {
    const left = await firstToRun(standIns(a), (other) => [other, b]);
    const right = left && (await firstToRun(standIns(b), (other) => [a, other]));
    if (!left || !right) continue;
    // A maximum follows only the larger request, so each must also change beside the other's stand-in.
    const neither = await record(context, 'samples', [left.other, right.other]);
    const crossed = findCrossing([both, left.seen, right.seen, ...(neither ? [neither] : [])], context.tolerance);
    if (crossed) throw mixesAt(crossed, 'gives values that depend on two of them');
  }
}

/** The recordings are of [A, B], [A', B], [A, B'] and, if it ran, [A', B']. */
function findCrossing(recordings: readonly Recording[], tolerance: number): WatchedSite | undefined {
  const complete = recordings.length === 4;
  const byId = recordings.map(sitesById);
  return recordings[0]?.sites.find((site) => {
    const versions = byId.map((sites) => sites.get(site.id));
    // Where sizes follow the values, an element is not the same one from call to call.
    if (!versions.every((each) => each?.shapes === site.shapes && each.runs === site.runs)) return false;
    const values = versions.map((each) => (each as WatchedSite).samples.data as Float64Array);
    const allowances = values.map((each) => roundingAllowance(each, tolerance));
    const differs = (from: number, to: number, index: number) => {
      const [x, y] = [values[from]?.[index] as number, values[to]?.[index] as number];
      if (Object.is(x, y)) return false;
      return !(Math.abs(x - y) <= tolerance * Math.abs(x) + (allowances[from] as number)) || !Number.isFinite(x);
    };
    return values[0]?.some(
      (_, index) =>
        (differs(0, 1, index) || (complete && differs(2, 3, index))) &&
        (differs(0, 2, index) || (complete && differs(1, 3, index))),
    );
  });
}
