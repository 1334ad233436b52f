import { randomUUID } from 'node:crypto';
import { messageOf, shorten } from '../../support/text.js';
import type { AccessLogEntry, Settings } from '../settings/options.js';

export const REQUEST_ID = 'x-request-id';

/** The log entry of a request in progress. The transport and `infer` fill in its fields. */
export type AccessRecord = Omit<AccessLogEntry, 'status' | 'duration_ms'> & { readonly start: number };

/** A client's request id is used only if it is safe to repeat in a header and in the log. */
const FIT_ID = /^[!-~]{1,200}$/;
const MAX_TEXT = 1024;

export class AccessLog {
  readonly #write: (entry: AccessLogEntry) => void;

  static of({ accessLog, log }: Settings): AccessLog | undefined {
    if (!accessLog) return undefined;
    return new AccessLog(accessLog === true ? (entry) => console.log(JSON.stringify(entry)) : accessLog, log);
  }

  private constructor(
    write: (entry: AccessLogEntry) => void,
    private readonly log: (line: string) => void,
  ) {
    this.#write = write;
  }

  begin(
    protocol: AccessRecord['protocol'],
    method: string,
    givenId: unknown,
    client: string | undefined,
  ): AccessRecord {
    const request_id = typeof givenId === 'string' && FIT_ID.test(givenId) ? givenId : randomUUID();
    return { time: new Date().toISOString(), request_id, protocol, method, client, start: performance.now() };
  }

  end({ start, ...known }: AccessRecord, status: number): void {
    const texts = Object.entries(known).flatMap(([key, text]) =>
      text === undefined ? [] : [[key, shorten(text, MAX_TEXT)]],
    );
    const duration_ms = Math.round((performance.now() - start) * 1000) / 1000;
    try {
      this.#write({ ...Object.fromEntries(texts), status, duration_ms });
    } catch (error) {
      this.log(`The access log failed. ${messageOf(error)}`);
    }
  }
}
