import { TorchError } from '../../support/errors.js';
import { messageOf } from '../../support/text.js';
import { endsWithin } from '../protocol/waiting.js';
import type { InferenceService } from './service.js';

/** A source of requests that a shutdown must stop. */
export interface Drainable {
  /** Takes no more connections, and resolves when those that it has are closed. */
  drain(): Promise<void>;
  /** Abandons the requests in flight, which aborts their calls. */
  forceClose(): void;
}

export interface Listener extends Drainable {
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

/** Counts a listener's requests in flight, so that a shutdown need not wait for connections that are open but idle. */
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

/** How long a shutdown waits for aborted calls to stop and for their models to be freed. */
const STOPPING_MS = 500;

/** Waits up to `drainMs` for the requests in flight, then aborts them. A call that cannot be stopped runs on. */
export async function shutDown(service: InferenceService, drainables: readonly Drainable[]): Promise<void> {
  const { drainMs, log } = service.settings;
  service.drain();
  const finished = Promise.all(drainables.map((each) => each.drain())).then(() => service.close());
  if (await endsWithin(finished, drainMs)) return finished;
  for (const each of drainables) each.forceClose();
  const hasStopped = await endsWithin(Promise.all([finished, service.close()]), STOPPING_MS);
  log(
    `Gave up waiting for requests after ${drainMs} ms.${hasStopped ? '' : ' A call that cannot be stopped is still running.'}`,
  );
}
