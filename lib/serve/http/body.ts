import type { IncomingMessage } from 'node:http';
import type { Transform } from 'node:stream';
import { createGunzip, createInflate } from 'node:zlib';
import type { PendingBytes, Reservation } from '../core/pending-bytes.js';
import { clientLeft, invalid, ProtocolError, quote } from '../protocol/errors.js';
import { howToRaise } from '../protocol/limits.js';

const INFLATERS = new Map([
  ['gzip', createGunzip],
  ['x-gzip', createGunzip],
  ['deflate', createInflate],
]);

/** The declared Content-Length is allocated only after this many bytes have arrived, since a client may lie. */
const LARGE_BYTES = 2 ** 20;

/** Joining a large body at its end would hold up the event loop, so its chunks are copied into place as they come. */
class Chunks {
  #list: Buffer[] = [];
  #whole: Buffer | undefined;
  #size = 0;

  constructor(private readonly declared = 0) {}

  add(chunk: Buffer): void {
    if (this.#whole) chunk.copy(this.#whole, this.#size);
    else this.#list.push(chunk);
    this.#size += chunk.length;
    if (this.#whole || this.#size < LARGE_BYTES || this.#size >= this.declared) return;
    const whole = Buffer.allocUnsafeSlow(this.declared);
    this.#list.reduce((at, each) => at + each.copy(whole, at), 0);
    this.#whole = whole;
    this.#list = [];
  }

  joined(): Buffer {
    if (this.#whole) return this.#whole.subarray(0, this.#size);
    return this.#list.length === 1 ? (this.#list[0] as Buffer) : Buffer.concat(this.#list);
  }
}

/** Reads request bodies, enforcing `maxBodyBytes`, `maxPendingBytes` and `stallMs`. */
export class BodyReader {
  constructor(
    private readonly maxBodyBytes: number,
    private readonly pendingBytes: PendingBytes,
    private readonly stallMs: number,
  ) {}

  /** Resolves to the inflated body. After a refusal the remainder is drained, or the client might miss the response. */
  read(request: IncomingMessage, reservation: Reservation): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      const declared = Number(request.headers['content-length'] ?? 0);
      if (declared > this.maxBodyBytes) throw this.#tooLarge('The body');
      if (request.destroyed) throw clientLeft();
      const inflater = inflaterFor(request.headers['content-encoding']);
      let chunks: Chunks | undefined = new Chunks(inflater ? undefined : declared);
      const timer = setTimeout(() => request.destroy(), this.stallMs);
      const stop = () => {
        clearTimeout(timer);
        chunks = undefined;
        if (inflater) request.unpipe(inflater);
        inflater?.destroy();
        request.resume();
      };
      const fail = (error: ProtocolError) => {
        stop();
        reject(error);
      };
      const keep = (chunk: Buffer) => {
        if (!chunks) return;
        timer.refresh();
        const refusal = this.pendingBytes.add(reservation, chunk.length);
        if (reservation.bytes > this.maxBodyBytes) fail(this.#tooLarge(inflater ? 'The inflated body' : 'The body'));
        else if (refusal) fail(refusal);
        else chunks.add(chunk);
      };
      request.on('close', () => request.readableEnded || fail(clientLeft()));
      (inflater ?? request).on('data', keep).on('end', () => {
        if (chunks) resolve(chunks.joined());
        // Bytes after the end of a compressed stream would otherwise hold up the connection.
        stop();
      });
      if (!inflater) return;
      let sentBytes = 0;
      inflater.on('error', ({ message }) => fail(invalid(`The body does not inflate: ${message}.`)));
      request.pipe(inflater);
      request.on('data', ({ length }: Buffer) => {
        sentBytes += length;
        if (chunks && sentBytes > this.maxBodyBytes) fail(this.#tooLarge('The body'));
      });
    });
  }

  #tooLarge(what: string): ProtocolError {
    return new ProtocolError(
      'too-large',
      `${what} is larger than the limit of ${this.maxBodyBytes} bytes. ${howToRaise('maxBodyBytes')}`,
    );
  }
}

function inflaterFor(encoding: string | undefined): Transform | undefined {
  const name = encoding?.toLowerCase();
  if (!name || name === 'identity') return undefined;
  const create = INFLATERS.get(name);
  if (create) return create();
  throw new ProtocolError('unknown-encoding', `Content-Encoding is ${quote(name)}. Use gzip or deflate.`);
}
