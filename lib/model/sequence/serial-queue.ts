import type { Backlog } from '../../batching/settings/target.js';
import { LinkedList } from '../../support/linked-list.js';
import type { NativeModel } from '../core/native-model.js';

/** One piece of a sequence's work, such as a step or a reset. Neither function may throw. */
export interface SerialTask {
  /** Begins the work, and calls `done` when it is over, which may be at once. */
  start(done: () => void): void;
  /** Does the work synchronously, whether or not it was started. A run that was started must then have no effect. */
  finishNow(): void;
}

/** Runs one sequence's tasks in order, and delays the model's disposal until they are over. */
export class SerialQueue implements Backlog {
  readonly #model: NativeModel;
  /** The first task in the list has been started. */
  readonly #waiting = new LinkedList<SerialTask>();
  #advancing = false;
  #started: SerialTask | undefined;

  constructor(model: NativeModel) {
    this.#model = model;
  }

  get isIdle(): boolean {
    return this.#waiting.size === 0;
  }

  add(task: SerialTask): void {
    if (this.isIdle) this.#model.retain(this);
    this.#waiting.add(task);
    this.#advance();
  }

  /** Runs synchronous work once the earlier tasks are over. */
  afterwards(work: () => void): void {
    const start = (done: () => void) => {
      work();
      done();
    };
    if (this.isIdle) work();
    else this.add({ start, finishNow: work });
  }

  /** Finishes every pending task now, for a synchronous call that cannot wait for the event loop. */
  catchUp(): void {
    if (this.isIdle) return;
    this.#started = undefined;
    for (let link = this.#waiting.first; link; link = this.#waiting.first) {
      this.#waiting.remove(link);
      link.item.finishNow();
    }
    this.#model.release(this);
  }

  /** A sequence does not read the model's own state, so nothing must run before a write to it. */
  flush(): void {}

  /** This loops instead of recursing, because many tasks that end at once would overflow the stack. */
  #advance(): void {
    if (this.#advancing) return;
    this.#advancing = true;
    for (let link = this.#waiting.first; link && !this.#started; link = this.#waiting.first) {
      const own = link;
      this.#started = own.item;
      own.item.start(() => {
        if (this.#started !== own.item) return;
        this.#started = undefined;
        this.#waiting.remove(own);
        if (this.isIdle) this.#model.release(this);
        else this.#advance();
      });
    }
    this.#advancing = false;
  }
}
