import { createHash, timingSafeEqual } from 'node:crypto';
import { ProtocolError } from '../protocol/errors.js';

const digestOf = (text: string) => createHash('sha256').update(text).digest();

function carries(authorization: string | undefined, digest: Buffer | undefined): boolean {
  const given = /^Bearer +(.*)$/i.exec(authorization ?? '')?.[1];
  return given !== undefined && digest !== undefined && timingSafeEqual(digestOf(given), digest);
}

/** Checks the value of an Authorization header, or of metadata by that name, against the server's tokens. */
export class TokenCheck {
  readonly #digest: Buffer | undefined;
  readonly #controlDigest: Buffer | undefined;

  /** Without a token, everyone is trusted. The control token is accepted wherever the ordinary token is. */
  constructor(token: string | undefined, controlToken: string | undefined) {
    this.#digest = token === undefined ? undefined : digestOf(token);
    this.#controlDigest = controlToken === undefined ? undefined : digestOf(controlToken);
  }

  trusts(authorization: string | undefined): boolean {
    return !this.#digest || carries(authorization, this.#digest) || carries(authorization, this.#controlDigest);
  }

  assert(authorization: string | undefined): void {
    if (this.trusts(authorization)) return;
    throw new ProtocolError('unauthenticated', "Send the server's token as Authorization: Bearer TOKEN.");
  }

  assertControl(authorization: string | undefined): void {
    this.assert(authorization);
    if (!this.#controlDigest || carries(authorization, this.#controlDigest)) return;
    const kind = carries(authorization, this.#digest) ? 'forbidden' : 'unauthenticated';
    throw new ProtocolError(
      kind,
      "Loading and unloading need the server's control token, as Authorization: Bearer TOKEN.",
    );
  }
}
