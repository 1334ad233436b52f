import { onAbort } from '../../support/abort.js';
import { TorchError } from '../../support/errors.js';

/** Lets a limited number of pictures or recordings be worked on at once. Those that wait are not yet decoded. */
export class Turns {
  #running = 0;
  /** The oldest first. */
  readonly #waiting = new Set<() => void>();

  constructor(
    private readonly maxRunning: number,
    private readonly maxWaiting = Infinity,
  ) {}

  get waiting(): number {
    return this.#waiting.size;
  }

  /** Dispose of the result to end the turn. */
  async take(signal: AbortSignal | undefined): Promise<Disposable> {
    signal?.throwIfAborted();
    if (this.#running < this.maxRunning) this.#running++;
    else await this.#wait(signal);
    return { [Symbol.dispose]: () => this.#handOver() };
  }

  #wait(signal: AbortSignal | undefined): Promise<void> {
    if (this.waiting >= this.maxWaiting) {
      throw new TorchError('ERR_TORCH_QUEUE_FULL', `${this.waiting} calls are waiting. Try again shortly.`);
    }
    return new Promise((resolve, reject) => {
      const start = () => {
        stopListening?.();
        resolve();
      };
      const leave = () => {
        this.#waiting.delete(start);
        reject(signal?.reason);
      };
      const stopListening = signal && onAbort(signal, leave);
      this.#waiting.add(start);
    });
  }

  #handOver(): void {
    const [next] = this.#waiting;
    if (next && this.#waiting.delete(next)) next();
    else this.#running--;
  }
}
