// Joining concatenates the rows of several requests into one call, as other servers do. The caller must opt in to it.
import { BoundedMap } from '../../support/bounded.js';
import { getOrInsert } from '../../support/objects.js';
import { formatPath } from '../../values/schema/paths.js';
import { findRagged } from '../intake/ragged.js';
import type { Dispatcher } from '../schedule/dispatcher.js';
import type { Job } from '../schedule/job.js';
import type { GroupStrategy } from '../schedule/scheduler.js';
import type { Settings } from '../settings/options.js';
import type { Rules } from '../settings/rules.js';
import type { CheckingTarget } from '../settings/target.js';
import type { JoinFault } from './fault.js';
import { RequestFlattener } from './flatten-request.js';
import { slotPaths } from './infer-split.js';
import { interpretationsOf } from './interpretations.js';
import { JoinedCalls, type JoinedRequest } from './joined-calls.js';
import { type FlatRequest, isPadded, type Slot, totalLength } from './layout.js';
import { Plan } from './plan.js';

const MAX_PLANS = 256;
const MAX_SHOWN = 12;
/** Unless `maxPadding` says otherwise, padding may double a request, or add this many steps to it. */
const FREE_PADDING = 16;

function describeSlots(request: FlatRequest): string[] {
  const paths = slotPaths(request).map(formatPath);
  const { slots, valuesOf } = request.layout;
  const describe = ({ role, axis, padding }: Slot, index: number) => {
    if (role === 'offsets') return `offsets into ${paths[valuesOf.get(index) as number]}, rebased`;
    if (role === 'items') return 'one list of items';
    return `joined on axis ${axis}${padding ? `, axis ${padding.axis} padded with ${padding.value}` : ''}`;
  };
  return slots.slice(0, MAX_SHOWN).map((slot, index) => `${paths[index]}: ${describe(slot, index)}`);
}

/** Finds the requests of a group that can be joined, and remembers which ways of joining them work. */
export class Joiner implements GroupStrategy {
  readonly #plans = new BoundedMap<string, Plan>(MAX_PLANS);
  /** One for each interpretation. The one that worked last comes first. */
  #flatteners: RequestFlattener[] | undefined;
  #stateVersion: number | undefined;
  #hasWarned = false;

  constructor(
    readonly target: CheckingTarget,
    readonly rules: Rules,
    readonly settings: Settings,
  ) {}

  /** Tries each interpretation of the signature in turn. Jobs that none of them can join go to the dispatcher. */
  async run(jobs: readonly Job[], dispatcher: Dispatcher, isWanted: () => boolean): Promise<void> {
    // A model that did not mix rows in one state may mix them in the next.
    if (this.#stateVersion !== this.target.stateVersion) this.#plans.clear();
    this.#stateVersion = this.target.stateVersion;
    this.#flatteners ??= interpretationsOf(this.target).map((each) => new RequestFlattener(each, this.rules.matcher));
    const calls = new JoinedCalls(this, dispatcher, isWanted);
    const open = new Set(jobs);
    let fault: JoinFault | undefined;
    for (const flattener of this.#flatteners) {
      for (const requests of this.#byLayout(open, flattener)) {
        const first = requests[0] as JoinedRequest;
        if (requests.length < 2 && !this.#plans.has(first.layout.family)) continue;
        const plan = getOrInsert(this.#plans, first.layout.family, () => new Plan(describeSlots(first)));
        const hadNoFault = !plan.fault;
        for (const batch of this.#cutIntoCalls(requests, plan)) if (!plan.fault) await calls.join(plan, batch);
        if (hadNoFault) fault ??= plan.fault ?? plan.paddingFault;
        if (this.settings.verify === false ? plan.fault : !plan.isInUse) continue;
        // Keep these requests from other interpretations, which could only be worse, and might go undetected without a
        // check.
        for (const { job } of requests) open.delete(job);
        this.#flatteners = [flattener, ...this.#flatteners.filter((each) => each !== flattener)];
      }
      if (open.size === 0) break;
    }
    const rest = jobs.filter(({ settled }) => !settled);
    if (!isWanted() || rest.length === 0) return;
    if (fault) this.#warn(fault);
    await dispatcher.run(rest);
  }

  explain(): string[] {
    return [...this.#plans.values()].slice(0, MAX_SHOWN).flatMap((plan, index) => {
      const [verdict, ...lines] = plan.describe();
      return [`Way of joining ${index + 1}, ${verdict}`, ...lines.map((line) => `  ${line}`)];
    });
  }

  /** Groups the requests by layout. Only requests with the same layout can be joined. */
  #byLayout(jobs: Iterable<Job>, flattener: RequestFlattener): JoinedRequest[][] {
    const byLayout = new Map<string, JoinedRequest[]>();
    for (const job of jobs) {
      const ragged = findRagged(job.root, this.rules.offsets);
      if (job.settled || !(ragged || flattener.interpretation.includesLastOffset)) continue;
      const request = flattener.flattenRequest(job.root, ragged);
      if (request) getOrInsert(byLayout, request.layout.key, () => []).push({ ...request, job });
    }
    return [...byLayout.values()];
  }

  /** Cuts requests of one layout into calls, within the limits on rows and padding. */
  #cutIntoCalls(requests: JoinedRequest[], plan: Plan): JoinedRequest[][] {
    const maxRows = Math.min(this.settings.maxBatchSize, this.target.maxRows, plan.takeRowLimit());
    const maxPadding = plan.paddingFault ? 0 : this.settings.maxPadding;
    const padded = (requests[0] as JoinedRequest).layout.padded.length;
    const lengthOf = (request: JoinedRequest) => padded && totalLength(request) / padded;
    const fits = (shortest: JoinedRequest, request: JoinedRequest) =>
      maxPadding === 0
        ? !isPadded([shortest, request])
        : lengthOf(request) - lengthOf(shortest) <= (maxPadding ?? Math.max(lengthOf(shortest), FREE_PADDING));
    const batches: JoinedRequest[][] = [];
    let room = 0;
    for (const request of requests.toSorted((a, b) => lengthOf(a) - lengthOf(b))) {
      if (request.rows > room || !fits(batches.at(-1)?.[0] as JoinedRequest, request)) {
        batches.push([]);
        room = maxRows;
      }
      batches.at(-1)?.push(request);
      room -= request.rows;
    }
    return batches.filter(({ length }) => length > 1);
  }

  #warn(fault: JoinFault): void {
    if (this.#hasWarned) return;
    this.#hasWarned = true;
    const instead = this.target.hasGraph ? 'in lockstep' : 'one by one';
    const message = `Some calls of ${this.target.signature.name} cannot be joined, and run ${instead}: ${fault}.`;
    process.emitWarning(message, { code: 'TORCH_NOT_BATCHABLE' });
  }
}
