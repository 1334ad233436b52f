import { createHash } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { rm, stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { EnvHttpProxyAgent, fetch, type Response } from 'undici';
import { messageOf } from '../support/text.js';
import { megabytes, progress, say } from './progress.js';

const ATTEMPTS = 4;
const FIRST_PAUSE_MS = 250;
const STALL_MS = 60_000;

/** A failure that a retry would not fix. */
class PermanentError extends Error {}

function proxySetting(scheme: 'http' | 'https'): string {
  const { env } = process;
  const own = env[`${scheme}_proxy`] || env[`${scheme.toUpperCase()}_PROXY`];
  const npm = (scheme === 'https' && env.npm_config_https_proxy) || env.npm_config_proxy;
  const proxy = own || npm || env.all_proxy || env.ALL_PROXY || '';
  return proxy === '' || proxy.includes('://') ? proxy : `http://${proxy}`;
}

let dispatcher: EnvHttpProxyAgent | undefined;

/** The URL without its password, query or hash, which makes it safe to log. */
export function redactedUrl(url: URL): string {
  return `${url.origin}${url.pathname}`;
}

async function get(url: URL, headers: Record<string, string>): Promise<Response> {
  dispatcher ??= new EnvHttpProxyAgent({
    httpProxy: proxySetting('http'),
    httpsProxy: proxySetting('https'),
    noProxy: process.env.no_proxy || process.env.NO_PROXY || process.env.npm_config_noproxy || '',
    // Many proxies allow CONNECT to port 443 only.
    proxyTunnel: false,
    headersTimeout: STALL_MS,
    bodyTimeout: STALL_MS,
  });
  const login = `${decodeURIComponent(url.username)}:${decodeURIComponent(url.password)}`;
  const authorization = url.username ? { authorization: `Basic ${Buffer.from(login).toString('base64')}` } : {};
  const response = await fetch(redactedUrl(url) + url.search, {
    dispatcher,
    headers: { ...headers, ...authorization },
  });
  const { status } = response;
  // A server answers 416 if a resumed download is already complete.
  if (response.ok || status === 416) return response;
  await response.body?.cancel();
  throw new (status >= 500 || status === 408 || status === 429 ? Error : PermanentError)(`HTTP ${status}`);
}

function reasonOf(error: unknown): string {
  if (error instanceof AggregateError) return reasonOf(error.errors[0]);
  return error instanceof Error && error.cause ? reasonOf(error.cause) : messageOf(error);
}

async function withRetries<T>(url: URL, attempt: () => Promise<T>): Promise<T> {
  for (let count = 1; ; count++) {
    try {
      return await attempt();
    } catch (error) {
      const failure = `${redactedUrl(url)}: ${reasonOf(error)}`;
      const diskIsFull = (error as NodeJS.ErrnoException).code === 'ENOSPC';
      if (error instanceof PermanentError || diskIsFull || count === ATTEMPTS)
        throw new Error(failure, { cause: error });
      say(`${failure}. Trying again (${count + 1} of ${ATTEMPTS})`);
      await sleep(FIRST_PAUSE_MS * 3 ** (count - 1));
    }
  }
}

/** A page's text, and the address that its links are relative to. */
export function fetchPage(url: URL): Promise<{ text: string; base: string }> {
  return withRetries(url, async () => {
    const response = await get(url, { accept: 'text/html' });
    return { text: await response.text(), base: response.url };
  });
}

export function fileNameOf(url: URL): string {
  return basename(decodeURIComponent(url.pathname));
}

async function fetchRest(url: URL, file: string): Promise<void> {
  const had = (await stat(file).catch(() => undefined))?.size ?? 0;
  const response = await get(url, had ? { range: `bytes=${had}-` } : { 'accept-encoding': 'identity' });
  const { body, status } = response;
  if (status === 416 || !body) return body?.cancel();
  const resumed = status === 206;
  let received = resumed ? had : 0;
  const length = Number(response.headers.get('content-length'));
  const total = length ? ` of ${megabytes(received + length)}` : '';
  const meter = progress(() => `Downloading ${megabytes(received)}${total}: ${basename(file)}`);
  async function* counted(chunks: AsyncIterable<Uint8Array>) {
    for await (const chunk of chunks) {
      received += chunk.length;
      meter.update();
      yield chunk;
    }
  }
  await pipeline(counted(body), createWriteStream(file, { flags: resumed ? 'a' : 'w' }));
  meter.finish();
}

async function sha256Of(file: string): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of createReadStream(file, { highWaterMark: 1 << 20 })) hash.update(chunk);
  return hash.digest('hex');
}

/** Downloads into `folder`, resuming where a connection breaks, and checks the address's `#sha256=`. */
export async function download(url: URL, folder: string): Promise<string> {
  const file = join(folder, fileNameOf(url));
  const expected = /[#&]sha256=([^&]*)/.exec(url.hash)?.[1]?.toLowerCase();
  if (expected === undefined) say(`No SHA-256 is given for ${basename(file)}, so only its own checksums are checked`);
  await withRetries(url, async () => {
    await fetchRest(url, file);
    if (expected === undefined) return;
    const actual = await sha256Of(file);
    if (actual === expected) return;
    await rm(file);
    throw new Error(`its SHA-256 is ${actual}, but should be ${expected}`);
  });
  return file;
}
