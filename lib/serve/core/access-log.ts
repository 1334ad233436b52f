import { randomUUID } from 'node:crypto';
import { messageOf, shorten } from '../../support/text.js';
import type { AccessLogEntry, Settings } from '../settings/options.js';

export const REQUEST_ID = 'x-request-id';

/** The log entry of a request in progress. The transport and `infer` fill in its fields. */
export type AccessRecord = Omit<AccessLogEntry, 'status' | 'duration_ms'> & { readonly start: number };

/** A client's request id is used only if it is safe to repeat in a header and in the log. */
const FIT_ID = /^[!-~]{1,200}$/;
const MAX_TEXT = 1024;

const printEntry = (entry: AccessLogEntry) => console.log(JSON.stringify(entry));

export class AccessLog {
  constructor(private readonly settings: Settings) {}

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
    const { accessLog, log } = this.settings;
    const write = typeof accessLog === 'function' ? accessLog : printEntry;
    try {
      write({ ...Object.fromEntries(texts), status, duration_ms });
    } catch (error) {
      log(`The access log failed. ${messageOf(error)}`);
    }
  }
}
