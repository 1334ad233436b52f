import type { Backlog } from '../../batching/settings/target.js';
import type { StateUse } from '../../bridge/descriptions.js';
import { listNames } from '../../support/text.js';

/** Tracks which methods of a model write state, and orders their calls after the calls that wait in batchers. */
export class ModelState {
  /** How many calls that write state have been made. */
  version = 0;
  #uses = new Map<string, StateUse>();
  /** The entries of `#uses` that stand for `setAttribute`, and not for a method of the model. */
  readonly #setters = new Set<string>();
  /** Each backlog with its method. A sequence's backlog has no method, because it does not read the model's state. */
  readonly #backlogs = new Map<Backlog, string | undefined>();

  constructor(uses: readonly StateUse[]) {
    this.update(uses);
  }

  /** Opening a method of a submodule can show that what seemed a cache is state. */
  update(uses: readonly StateUse[]): void {
    this.#uses = new Map(uses.map((use) => [use.method, use]));
  }

  /** Registers the setter of an attribute, and returns the name under which the addon lists its writes. */
  addSetter(path: string): string {
    const name = `setAttribute(${path})`;
    this.#setters.add(name);
    return name;
  }

  get writers(): StateUse[] {
    return [...this.#uses.values()].filter(({ writes }) => writes.length > 0);
  }

  /** The `writers` without the setters. */
  get writingMethods(): StateUse[] {
    return this.writers.filter(({ method }) => !this.#setters.has(method));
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

  /** The addon runs calls in the order of arrival, so earlier calls that read state must reach it before a write. */
  beforeWrite(): void {
    for (const [backlog, method] of this.#backlogs) if (method && this.isReadBy(method)) backlog.flush();
    this.version++;
  }
}

/** As in `reset writes h, steps`. */
export function describeWrites({ method, writes }: Omit<StateUse, 'reads'>): string {
  return `${method} writes ${listNames(writes)}`;
}
