import { addon } from '../../bridge/addon.js';
import type { Handle } from '../../support/handles.js';

/** What a module's attributes hold for one sequence after some step. It never changes, so sequences can share it. */
export class HiddenState {
  #owners = 1;

  /** Takes over the handle that a step gave. Null stands for the state that the file holds. */
  constructor(readonly handle: Handle<'state'> | null) {}

  retain(): this {
    this.#owners++;
    return this;
  }

  release(): void {
    if (--this.#owners === 0 && this.handle) addon().release(this.handle);
  }
}
