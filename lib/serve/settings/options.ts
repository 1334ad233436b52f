import type { BatcherOptions } from '../../batching/settings/options.js';
import type { LoadOptions } from '../../model/load.js';
import { MAX_TIMER_MS } from '../../support/limits.js';
import { isPlainObject } from '../../support/objects.js';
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
import { DEFAULT_LIMITS } from '../protocol/limits.js';

export interface ModelSettings {
  /** Passed to `load`. They win over a repository's config. */
  load?: LoadOptions;
  /** Passed to `batcher`. They win over a repository's config. */
  batch?: Omit<BatcherOptions, 'stack'>;
}

/** A model file or a repository, with settings of its own. */
export interface ModelPath extends ModelSettings {
  path: string;
  /** For a file: the name to serve it under, in place of its stem. */
  name?: string;
  /** The method to call, in place of `forward`. */
  method?: string;
}

export type ModelPaths = string | ModelPath | readonly (string | ModelPath)[];

export interface HandlerOptions extends ModelSettings {
  /** A bearer token that all but the health routes demand. */
  token?: string;
  /** Lets clients load and unload models. */
  modelControl?: boolean;
  /** Looks for changed models this often. */
  pollMs?: number;
  /** Of one request, both as sent and inflated. */
  maxBodyBytes?: number;
  /** Of all the requests in hand. Beyond it they get 503. */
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
  /** How long `close` waits for requests before it cuts their connections. */
  drainMs?: number;
}

const MODEL_CHECKS = {
  load: record as OptionCheck<LoadOptions>,
  batch: satisfying<BatcherOptions>('an object without stack', (value) => isPlainObject(value) && !value.stack),
};

export const HANDLER_CHECKS = {
  ...MODEL_CHECKS,
  token: text,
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
  drainMs: wholeNumber(0, MAX_TIMER_MS),
};

export function withDefaults(options: HandlerOptions) {
  const { maxBodyBytes, maxElements, maxValues } = { ...DEFAULT_LIMITS, ...options };
  const maxPendingBytes = Math.max(options.maxPendingBytes ?? 8 * maxBodyBytes, maxBodyBytes);
  const log = options.log ?? ((line: string) => console.error(line));
  return { ...options, maxBodyBytes, maxElements, maxValues, maxPendingBytes, log };
}

export type Settings = ReturnType<typeof withDefaults>;

/** An option that is undefined overrides nothing, here or in a config. */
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
