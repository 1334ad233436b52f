import { createSecureContext } from 'node:tls';
import type { BatcherOptions } from '../../batching/settings/options.js';
import type { LoadOptions } from '../../model/load.js';
import { TorchError } from '../../support/errors.js';
import { MAX_TIMER_MS } from '../../support/limits.js';
import { isPlainObject } from '../../support/objects.js';
import { messageOf } from '../../support/text.js';
import {
  flag,
  listOf,
  type OptionCheck,
  readOptions,
  record,
  satisfying,
  text,
  wholeNumber,
} from '../../values/input/options.js';
import { DEFAULT_LIMITS, DEFAULT_TIMES } from '../protocol/limits.js';

export interface ModelSettings {
  /** Passed to `load`. They win over a repository's config. */
  load?: LoadOptions;
  /** Passed to `batcher`. They win over a repository's config. */
  batch?: Omit<BatcherOptions, 'stack'>;
}

/** A model file or a repository, with settings of its own. */
export interface ModelPath extends ModelSettings {
  path: string;
  /** For one model: the name to serve it under, in place of its file's or folder's. */
  name?: string;
  /** The method to call, in place of `forward`. */
  method?: string;
}

export type ModelPaths = string | ModelPath | readonly (string | ModelPath)[];

/** One request, as the access log has it. */
export interface AccessLogEntry {
  /** When the request arrived, in ISO 8601. */
  time: string;
  /** The client's X-Request-Id, or else a new id. The response carries it in the same header. */
  request_id: string;
  protocol: 'http' | 'grpc';
  /** The HTTP method, or the name of the gRPC call. */
  method: string;
  path?: string;
  client?: string;
  model?: string;
  version?: string;
  /** The `id` in an inference request. */
  inference_id?: string;
  trace_id?: string;
  /** The HTTP status. A gRPC call is logged with the equivalent HTTP status. */
  status: number;
  duration_ms: number;
}

/** Certificates and keys, in PEM. */
export interface TlsOptions {
  cert: string | Uint8Array;
  key: string | Uint8Array;
  /** If set, each client must present a certificate that this authority has signed. */
  ca?: string | Uint8Array;
}

export interface HandlerOptions extends ModelSettings {
  /** A bearer token that all but the health routes demand. */
  token?: string;
  /** Lets clients load and unload models. */
  modelControl?: boolean;
  /** The bearer token that loading and unloading demand, in place of `token`. It switches `modelControl` on. */
  controlToken?: string;
  /** Loads only these models at the start, and the steps of those that are ensembles. */
  loadModels?: readonly string[];
  /** Fails to start if any model or version is refused. */
  exitOnError?: boolean;
  /** The server is ready only while every model is. By default, one ready model is enough. */
  strictReadiness?: boolean;
  /** The deadline of a request, from when it has been read. */
  timeoutMs?: number;
  /** How long a version may take to load and warm up. */
  loadTimeoutMs?: number;
  /** How long `close` waits for requests before it gives them up. */
  drainMs?: number;
  /** A client that sends or takes nothing for this long, in the middle of a request or an answer, is dropped. */
  stallMs?: number;
  /** All clients of a model with state share one state, and need no `sequence_id`. */
  sharedState?: boolean;
  /** The domain names, or `'*'` for any, by which clients may reach a server on a loopback address. */
  allowedHosts?: readonly string[];
  /** Sequences that each model may have open. */
  maxSequences?: number;
  /** The origins whose pages may call the server, or `'*'` for any. */
  cors?: readonly string[];
  /** Where the metrics are, in place of `/metrics`. False leaves that route to your app. */
  metricsPath?: string | false;
  /** False leaves OpenAI's routes, such as `/v1/models`, to your app. */
  openai?: boolean;
  /** Called with each request's entry once the request is answered. True writes a line of JSON to stdout. */
  accessLog?: boolean | ((entry: AccessLogEntry) => void);
  /** Looks for changed models this often. */
  pollMs?: number;
  /** The largest request body, both as sent and after inflating. */
  maxBodyBytes?: number;
  /** The bytes of all requests and responses in flight. Requests beyond this bound get 503. */
  maxPendingBytes?: number;
  /** Tensor elements in one request. */
  maxElements?: number;
  /** JSON values, and BYTES elements, in one request. */
  maxValues?: number;
  /** Gets a line for each load, refusal and failure. The default writes to stderr. */
  log?: (line: string) => void;
}

export interface ServeOptions extends HandlerOptions {
  /** 8000 by default; 0 takes a free port. */
  port?: number;
  /** 127.0.0.1 by default. */
  host?: string;
  /** Serves gRPC too, on this port; 0 takes a free one. */
  grpcPort?: number;
  /** TLS for both the HTTP port and the gRPC port. */
  tls?: TlsOptions;
}

const MODEL_CHECKS = {
  load: record as OptionCheck<LoadOptions>,
  batch: satisfying<BatcherOptions>('an object without stack', (value) => isPlainObject(value) && !value.stack),
};

/** A token that was read from a file or a secret often ends in a newline, which no header can carry. */
const token: OptionCheck<string> = (value, where) => {
  const trimmed = typeof value === 'string' ? value.trim() : '';
  if (/^\P{Cc}+$/u.test(trimmed)) return trimmed;
  // The standard message for a bad option would reveal the token.
  throw new TorchError('ERR_TORCH_ARGUMENT', `${where}: expected a string of one line that is not blank.`);
};

const origin = satisfying<string>(
  "'*' or an origin, as in 'https://app.example.com'",
  (value) => typeof value === 'string' && /^(\*|[a-z][\w+.-]*:\/\/[^\s/*]+)$/.test(value),
);

const pem = (value: unknown, where: string): Buffer => {
  const bytes = typeof value === 'string' || value instanceof Uint8Array ? Buffer.from(value) : undefined;
  if (bytes?.includes('-----BEGIN ')) return bytes;
  throw new TorchError('ERR_TORCH_ARGUMENT', `${where}: expected the contents of a PEM file.`);
};

function readTls(value: unknown, where: string) {
  const { cert, key, ca } = readOptions(where, value, { cert: pem, key: pem, ca: pem });
  const tls = { cert: pem(cert, `${where}.cert`), key: pem(key, `${where}.key`), ca };
  try {
    createSecureContext(tls);
  } catch (cause) {
    const message = `${where}: the certificate and the key cannot be used together. (${messageOf(cause)})`;
    throw new TorchError('ERR_TORCH_ARGUMENT', message, { cause });
  }
  return tls;
}

export type Tls = ReturnType<typeof readTls>;

export const HANDLER_CHECKS = {
  ...MODEL_CHECKS,
  token,
  controlToken: token,
  loadModels: listOf(text),
  exitOnError: flag,
  strictReadiness: flag,
  timeoutMs: wholeNumber(1, MAX_TIMER_MS),
  loadTimeoutMs: wholeNumber(1, MAX_TIMER_MS),
  drainMs: wholeNumber(0, MAX_TIMER_MS),
  stallMs: wholeNumber(1, MAX_TIMER_MS),
  sharedState: flag,
  allowedHosts: listOf(
    satisfying<string>(
      "'*' or a name without a port",
      (value) => typeof value === 'string' && /^(\*|[\w.-]+)$/.test(value),
    ),
  ),
  maxSequences: wholeNumber(1),
  cors: listOf(origin),
  openai: flag,
  metricsPath: satisfying<string | false>(
    'false, or a path that starts with /',
    (value) => value === false || (typeof value === 'string' && /^(\/[\w.~-]+)+$/.test(value)),
  ),
  accessLog: satisfying<HandlerOptions['accessLog']>('true, false or a function', (value) =>
    ['boolean', 'function'].includes(typeof value),
  ),
  modelControl: flag,
  pollMs: wholeNumber(1, MAX_TIMER_MS),
  maxBodyBytes: wholeNumber(1, 2 ** 32 - 1),
  maxPendingBytes: wholeNumber(1),
  maxElements: wholeNumber(1),
  maxValues: wholeNumber(1, 2 ** 26),
  log: satisfying<(line: string) => void>('a function', (value) => typeof value === 'function'),
};

export const SERVE_CHECKS = {
  ...HANDLER_CHECKS,
  port: wholeNumber(0, 65535),
  host: text,
  grpcPort: wholeNumber(0, 65535),
  tls: readTls,
};

export function withDefaults(options: HandlerOptions) {
  const { maxQueueSize: _, ...settings } = { ...DEFAULT_LIMITS, ...DEFAULT_TIMES, ...options };
  const { maxBodyBytes, controlToken, modelControl = controlToken !== undefined } = settings;
  const maxPendingBytes = Math.max(options.maxPendingBytes ?? 8 * maxBodyBytes, maxBodyBytes);
  const log = options.log ?? ((line: string) => console.error(line));
  return { ...settings, modelControl, maxPendingBytes, log };
}

export type Settings = ReturnType<typeof withDefaults>;

/** Merges options, later layers winning. Undefined values are dropped, so they override no layer and no config. */
function merged<T extends object>(...layers: (T | undefined)[]): T {
  const entries = layers.flatMap((layer) => Object.entries(layer ?? {}));
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined)) as T;
}

export function readPaths(paths: unknown, shared: ModelSettings): ModelPath[] {
  const readPath = (entry: unknown, where: string): ModelPath => {
    const checks = { ...MODEL_CHECKS, path: text, name: text, method: text };
    const own = readOptions(where, isPlainObject(entry) ? entry : { path: entry }, checks);
    const path = text(own.path, `${where}.path`);
    return { ...own, path, load: merged(shared.load, own.load), batch: merged(shared.batch, own.batch) };
  };
  const listed = satisfying<unknown[]>('at least one path', (value) => (value as unknown[]).length > 0);
  return listOf(readPath)(listed([paths].flat(), 'paths'), 'paths');
}
