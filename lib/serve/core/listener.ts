import { TorchError } from '../../support/errors.js';
import { messageOf } from '../../support/text.js';
import { endsWithin } from '../protocol/waiting.js';
import type { InferenceService } from './service.js';

/** Where requests come from. */
export interface Entrance {
  /** Takes no more connections, and resolves when those that it has are closed. */
  drain(): Promise<void>;
  /** Gives up the requests in hand, which aborts their calls. */
  cut(): void;
}

export interface Listener extends Entrance {
  /** The IP address that it is bound to. */
  readonly host: string;
  /** As in `127.0.0.1:8000`. */
  readonly address: string;
}

export const addressOf = (host: string, port: number) => `${host.includes(':') ? `[${host}]` : host}:${port}`;

export function cannotListen(host: string, port: number, cause: unknown): TorchError {
  const message = `Cannot listen on ${host}, port ${port}. Choose another host or port. (${messageOf(cause)})`;
  return new TorchError('ERR_TORCH_ARGUMENT', message, { cause });
}

/** Long enough for a request that is on its way to arrive. */
const QUIET_MS = 1000;

/** Counts a listener's requests, so that a connection which has none, and which its client keeps open, holds up no shutdown. */
export class OpenRequests {
  #count = 0;
  #onChange = () => {};

  readonly begin = (): void => {
    this.#count++;
    this.#onChange();
  };

  readonly end = (): void => {
    this.#count--;
    this.#onChange();
  };

  /** Resolves when `closed` does, or when there has been no request for a while. */
  async settle(closed: Promise<unknown>): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    const quiet = new Promise((resolve) => {
      this.#onChange = () => {
        clearTimeout(timer);
        if (this.#count === 0) timer = setTimeout(resolve, QUIET_MS);
      };
      this.#onChange();
    });
    await Promise.race([closed, quiet]);
    this.#onChange = () => {};
    clearTimeout(timer);
  }
}

/** For aborted calls to stop, and their models to be freed. */
const STOPPING_MS = 500;

/** Waits for the requests in hand, but no longer than `drainMs`. A call that cannot be stopped is left behind. */
export async function shutDown(service: InferenceService, entrances: readonly Entrance[]): Promise<void> {
  const { drainMs, log } = service.settings;
  service.drain();
  const finished = Promise.all(entrances.map((each) => each.drain())).then(() => service.close());
  if (await endsWithin(finished, drainMs)) return finished;
  for (const each of entrances) each.cut();
  const hasStopped = await endsWithin(Promise.all([finished, service.close()]), STOPPING_MS);
  log(
    `Gave up waiting for requests after ${drainMs} ms.${hasStopped ? '' : ' A call that cannot be stopped is still running.'}`,
  );
}
