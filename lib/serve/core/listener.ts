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
