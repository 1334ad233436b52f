import { LinkedList } from '../../support/linked-list.js';
import { totalLength } from '../merge/layout.js';
import { PADDED, situationsOf } from '../plans/evidence.js';
import type { PlanCache } from '../plans/plan-cache.js';
import { Group, type Job, type QueuedRequest, type QueuePosition } from './job.js';

/** What runs next: entries to merge, or one job alone. */
export interface Batch {
  readonly jobs: readonly Job[];
  readonly entries: readonly QueuedRequest[];
}

/** How many requests that do not fit a batch are passed over. It bounds the work for each batch. */
const LOOK_AHEAD = 128;

/** Unless `maxPadding` says otherwise, padding may double a request, or add this many steps to it. */
const FREE_PADDING = 16;

function lengthOf(entry: QueuedRequest): number {
  return totalLength(entry) / entry.layout.padded.length;
}

/** Forms batches. Each one holds the oldest request, so no group starves another. */
export class Queue {
  readonly #planCache: PlanCache;
  readonly #maxRows: number;
  readonly #maxPadding: number | undefined;
  readonly #line = new LinkedList<Job>();
  readonly #groups = new Map<string, Group>();

  constructor(planCache: PlanCache, maxRows: number, maxPadding: number | undefined) {
    this.#maxPadding = maxPadding;
    this.#planCache = planCache;
    this.#maxRows = maxRows;
  }

  get size(): number {
    return this.#line.size;
  }

  get oldest(): Job | undefined {
    return this.#line.first?.item;
  }

  add(job: Job): void {
    const places: QueuePosition['places'] = [];
    for (const { layout, root, parts, counts, rows, order, itemSizes } of this.#planCache.dissectionsOf(job.root)) {
      if (rows >= this.#maxRows) continue;
      let group = this.#groups.get(layout.key);
      if (!group) {
        group = new Group();
        this.#groups.set(layout.key, group);
      }
      group.rows += rows;
      places.push({ group, link: group.add({ layout, root, parts, counts, rows, order, itemSizes, job }) });
    }
    job.position = { places, link: this.#line.add(job) };
  }

  /** False where it was not waiting here. */
  remove(job: Job): boolean {
    const { position } = job;
    if (!position) return false;
    job.position = undefined;
    this.#line.remove(position.link);
    for (const { group, link } of position.places) {
      group.remove(link);
      group.rows -= link.item.rows;
      if (group.size === 0) this.#groups.delete(link.item.layout.key);
    }
    return true;
  }

  /** Where waiting longer cannot make this job's batch larger, the job that should lead that batch. */
  leaderIfFull(job: Job): Job | undefined {
    const places = job.position?.places;
    if (places?.length === 0) return job;
    return places?.find(({ group }) => group.rows >= this.#maxRows)?.group.first?.item.job;
  }

  /** Removes a waiting job from the queue, together with the jobs that can best share its call. */
  take(leader: Job): Batch {
    const planCache = this.#planCache;
    const { places } = leader.position as QueuePosition;
    const verified = places.filter(({ link }) => planCache.knownPlan(link.item)?.evidence);
    const mayTry = !planCache.verify || planCache.budget.affordsNewCheck;
    let entries: QueuedRequest[] = [];
    for (const { group, link } of verified.length > 0 || !mayTry ? verified : places) {
      if (entries.length < 2 && group.size > 1) entries = this.#gather(group, link.item);
    }
    const jobs = entries.length > 1 ? entries.map(({ job }) => job) : [leader];
    for (const job of jobs) this.remove(job);
    return { jobs, entries };
  }

  #gather(group: Group, leader: QueuedRequest): QueuedRequest[] {
    const plan = this.#planCache.knownPlan(leader);
    if (plan?.usable === false) return [];
    const padded = leader.layout.padded.length > 0;
    const equalOnly = padded && (plan?.paddingFault !== undefined || this.#maxPadding === 0);
    let room = Math.min(this.#maxRows, plan?.rowLimit ?? Infinity) - leader.rows;
    let looksLeft = padded ? LOOK_AHEAD + room : LOOK_AHEAD;
    const company: QueuedRequest[] = [];
    for (let link = group.first; link && room > 0 && looksLeft > 0; link = link.next) {
      const entry = link.item;
      if (entry === leader) continue;
      const fits =
        entry.rows <= room &&
        (!plan?.ordered || entry.order === leader.order) &&
        (!equalOnly || situationsOf([leader, entry]) < PADDED);
      if (fits) company.push(entry);
      if (fits && !padded) room -= entry.rows;
      else looksLeft--;
    }
    return [leader, ...(padded ? closestInLength(leader, company, room, this.#maxPadding) : company)];
  }
}

function closestInLength(
  leader: QueuedRequest,
  others: readonly QueuedRequest[],
  rows: number,
  maxPadding: number | undefined,
): QueuedRequest[] {
  const own = lengthOf(leader);
  const measured = others.map((entry) => ({ entry, length: lengthOf(entry) }));
  measured.sort((a, b) => Math.abs(a.length - own) - Math.abs(b.length - own));
  let [shortest, longest, room] = [own, own, rows];
  const chosen: QueuedRequest[] = [];
  for (const { entry, length } of measured) {
    const [low, high] = [Math.min(shortest, length), Math.max(longest, length)];
    if (entry.rows > room || high - low > (maxPadding ?? Math.max(low, FREE_PADDING))) continue;
    [shortest, longest, room] = [low, high, room - entry.rows];
    chosen.push(entry);
  }
  return chosen;
}
