import type { Backlog } from '../../batching/settings/target.js';
import type { StateUse } from '../../bridge/descriptions.js';
import { listNames } from '../../support/text.js';

/** Which methods of a model write state, and the order between their calls and those that wait in batchers. */
export class ModelState {
  /** How many calls that write state have been made. */
  version = 0;
  #uses = new Map<string, StateUse>();
  /** With the method that each belongs to. Those of sequences have none, since this state is nothing to them. */
  readonly #backlogs = new Map<Backlog, string | undefined>();

  constructor(uses: readonly StateUse[]) {
    this.update(uses);
  }

  /** Opening a method of a submodule can show that what seemed a cache is state. */
  update(uses: readonly StateUse[]): void {
    this.#uses = new Map(uses.map((use) => [use.method, use]));
  }

  get writers(): StateUse[] {
    return [...this.#uses.values()].filter(({ writes }) => writes.length > 0);
  }

  /** Leaves out `setAttribute`, which is no method of the model. */
  get writingMethods(): StateUse[] {
    return this.writers.filter(({ method }) => !method.endsWith(')'));
  }

  isWrittenBy(method: string): boolean {
    return (this.#uses.get(method) as StateUse).writes.length > 0;
  }

  isReadBy(method: string): boolean {
    return (this.#uses.get(method) as StateUse).reads || this.isWrittenBy(method);
  }

  get hasBacklog(): boolean {
    return this.#backlogs.size > 0;
  }

  addBacklog(backlog: Backlog, method: string | undefined): void {
    this.#backlogs.set(backlog, method);
  }

  removeBacklog(backlog: Backlog): void {
    this.#backlogs.delete(backlog);
  }

  /** The addon runs calls in the order it gets them, so those made earlier must reach it before one that writes. */
  beforeWrite(): void {
    for (const [backlog, method] of this.#backlogs) if (method && this.isReadBy(method)) backlog.handOver();
    this.version++;
  }
}

/** As in `reset writes h, steps`. */
export function describeWrites({ method, writes }: Omit<StateUse, 'reads'>): string {
  return `${method} writes ${listNames(writes)}`;
}

/** The name under which the addon lists the writes of `model.setAttribute(path, value)`. */
export function setterName(path: string): string {
  return `setAttribute(${path})`;
}
