import { addon } from '../../bridge/addon.js';
import type { Handle } from '../../support/handles.js';

/** The values of a module's attributes for one sequence after some step. Immutable, so sequences can share it. */
export class HiddenState {
  #owners = 1;

  /** Takes ownership of the handle that a step returned. Null stands for the state that the file holds. */
  constructor(readonly handle: Handle<'state'> | null) {}

  retain(): this {
    this.#owners++;
    return this;
  }

  release(): void {
    if (--this.#owners === 0 && this.handle) addon().release(this.handle);
  }
}
