import { createHash, timingSafeEqual } from 'node:crypto';
import { ProtocolError } from '../protocol/errors.js';

const digestOf = (text: string) => createHash('sha256').update(text).digest();

/** Checks the value of an Authorization header, or of metadata by that name, against the server's token. */
export class TokenCheck {
  readonly #digest: Buffer | undefined;

  /** With no token, everyone is trusted. */
  constructor(token: string | undefined) {
    this.#digest = token === undefined ? undefined : digestOf(token);
  }

  trusts(authorization: string | undefined): boolean {
    if (!this.#digest) return true;
    const given = /^Bearer +(.*)$/i.exec(authorization ?? '')?.[1];
    return given !== undefined && timingSafeEqual(digestOf(given), this.#digest);
  }

  assert(authorization: string | undefined): void {
    if (this.trusts(authorization)) return;
    throw new ProtocolError('unauthenticated', "Send the server's token as Authorization: Bearer TOKEN.");
  }
}
