import type { Backlog } from '../../batching/settings/target.js';
import { LinkedList } from '../../support/linked-list.js';
import type { NativeModel } from '../core/native-model.js';

/** Something that a sequence does in its turn. Neither function may throw. */
export interface Turn {
  /** Begins the work, and calls `done` when it is over, which may be at once. */
  start(done: () => void): void;
  /** Does the work on this thread, whether or not it was started. A run that was started must then have no effect. */
  finishNow(): void;
}

/** Keeps the calls of one sequence in order, and holds off the model's disposal until they are over. */
export class Turns implements Backlog {
  readonly #model: NativeModel;
  /** The first has been started. */
  readonly #waiting = new LinkedList<Turn>();
  #advancing = false;
  #started: Turn | undefined;

  constructor(model: NativeModel) {
    this.#model = model;
  }

  get isIdle(): boolean {
    return this.#waiting.size === 0;
  }

  add(turn: Turn): void {
    if (this.isIdle) this.#model.retain(this);
    this.#waiting.add(turn);
    this.#advance();
  }

  /** Adds work that takes no time. */
  afterwards(work: () => void): void {
    const start = (done: () => void) => {
      work();
      done();
    };
    if (this.isIdle) work();
    else this.add({ start, finishNow: work });
  }

  /** A synchronous call cannot wait for the event loop, so it does the work of those before it. */
  catchUp(): void {
    if (this.isIdle) return;
    this.#started = undefined;
    for (let link = this.#waiting.first; link; link = this.#waiting.first) {
      this.#waiting.remove(link);
      link.item.finishNow();
    }
    this.#model.release(this);
  }

  /** The model's own state is nothing to a sequence. */
  handOver(): void {}

  /** A loop, since a long line of turns that end at once would overflow the stack. */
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
