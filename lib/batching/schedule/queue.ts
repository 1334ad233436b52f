import { Chain } from '../../support/linked-list.js';
import { lengthIn, sumOf } from '../merge/layout.js';
import type { Planner } from '../plans/plan-cache.js';
import { type Entry, Group, type Job, type Ticket } from './job.js';

/** What runs next: entries to merge, or one job alone. */
export interface Batch {
  readonly jobs: readonly Job[];
  readonly entries: readonly Entry[];
}

/** How many requests that do not fit a batch are passed over. It bounds the work for each batch. */
const LOOK_AHEAD = 128;

/** Padding may double a request, or add this many steps to it. */
const FREE_PADDING = 16;

function lengthOf(entry: Entry): number {
  return sumOf(entry.layout.padded, (slot) => lengthIn(entry, slot)) / entry.layout.padded.length;
}

/** Forms batches. Each one holds the oldest request, so no group starves another. */
export class Queue {
  readonly #planner: Planner;
  readonly #maxRows: number;
  readonly #line = new Chain<Job>();
  readonly #groups = new Map<string, Group>();

  constructor(planner: Planner, maxRows: number) {
    this.#planner = planner;
    this.#maxRows = maxRows;
  }

  get size(): number {
    return this.#line.size;
  }

  get oldest(): Job | undefined {
    return this.#line.first?.item;
  }

  add(job: Job): void {
    const places: Ticket['places'] = [];
    for (const { layout, root, parts, counts, rows, order, itemSizes } of this.#planner.readingsOf(job.root)) {
      if (rows >= this.#maxRows) continue;
      let group = this.#groups.get(layout.key);
      if (!group) {
        group = new Group();
        this.#groups.set(layout.key, group);
      }
      group.rows += rows;
      places.push({ group, link: group.add({ layout, root, parts, counts, rows, order, itemSizes, job }) });
    }
    job.ticket = { places, link: this.#line.add(job) };
  }

  /** False where it was not waiting here. */
  remove(job: Job): boolean {
    const { ticket } = job;
    if (!ticket) return false;
    job.ticket = undefined;
    this.#line.remove(ticket.link);
    for (const { group, link } of ticket.places) {
      group.remove(link);
      group.rows -= link.item.rows;
      if (group.size === 0) this.#groups.delete(link.item.layout.key);
    }
    return true;
  }

  /** Where waiting longer cannot make this job's batch larger, the job that should lead that batch. */
  leaderIfFull(job: Job): Job | undefined {
    const places = job.ticket?.places;
    if (places?.length === 0) return job;
    return places?.find(({ group }) => group.rows >= this.#maxRows)?.group.first?.item.job;
  }

  /** Takes a waiting job out, with the best company that it has. */
  take(leader: Job): Batch {
    const planner = this.#planner;
    const { places } = leader.ticket as Ticket;
    const proven = places.filter(({ link }) => planner.knownPlan(link.item)?.proof);
    const mayTry = !planner.verify || planner.budget.affordsNewCheck;
    let entries: Entry[] = [];
    for (const { group, link } of proven.length > 0 || !mayTry ? proven : places) {
      if (entries.length < 2 && group.size > 1) entries = this.#gather(group, link.item);
    }
    const jobs = entries.length > 1 ? entries.map(({ job }) => job) : [leader];
    for (const job of jobs) this.remove(job);
    return { jobs, entries };
  }

  #gather(group: Group, leader: Entry): Entry[] {
    const plan = this.#planner.knownPlan(leader);
    if (plan?.usable === false) return [];
    const padded = leader.layout.padded.length > 0;
    let room = Math.min(this.#maxRows, plan?.rowLimit ?? Infinity) - leader.rows;
    let patience = padded ? LOOK_AHEAD + room : LOOK_AHEAD;
    const company: Entry[] = [];
    for (let link = group.first; link && room > 0 && patience > 0; link = link.next) {
      const entry = link.item;
      if (entry === leader) continue;
      const fits = entry.rows <= room && (!plan?.ordered || entry.order === leader.order);
      if (fits) company.push(entry);
      if (fits && !padded) room -= entry.rows;
      else patience--;
    }
    return [leader, ...(padded ? closestInLength(leader, company, room) : company)];
  }
}

function closestInLength(leader: Entry, others: readonly Entry[], rows: number): Entry[] {
  const own = lengthOf(leader);
  const measured = others.map((entry) => ({ entry, length: lengthOf(entry) }));
  measured.sort((a, b) => Math.abs(a.length - own) - Math.abs(b.length - own));
  let [shortest, longest, room] = [own, own, rows];
  const chosen: Entry[] = [];
  for (const { entry, length } of measured) {
    const [low, high] = [Math.min(shortest, length), Math.max(longest, length)];
    if (entry.rows > room || high - low > Math.max(low, FREE_PADDING)) continue;
    [shortest, longest, room] = [low, high, room - entry.rows];
    chosen.push(entry);
  }
  return chosen;
}
