import { MAX_DEPTH, MAX_TIMER_MS } from '../../support/limits.js';
import { isPlainObject } from '../../support/objects.js';
import { argumentError } from '../../values/input/mismatch.js';
import {
  flag,
  numberFrom,
  oneOf,
  readOptions,
  record,
  satisfying,
  text,
  wholeNumber,
} from '../../values/input/options.js';
import type { Path } from '../../values/schema/paths.js';

/** How to batch the value at one path of the arguments or the result, and everything nested in that value. */
export type BatchRule =
  /** A list of items of any size, which the model pads itself. Answers may then differ from single calls. */
  | 'items'
  /** Equal in every request of a batch and passed once; in the result, the same for every caller. */
  | 'shared'
  | {
      /** The batch axis. Default 0 in the arguments; found from the sizes in the result. */
      axis?: number;
      /** Pads shorter requests with this value. */
      pad?: number | bigint | boolean;
      /** The axis to pad or trim, counting the batch axis. Default 1. */
      padAxis?: number;
      /** Default 'right'. */
      padSide?: 'left' | 'right';
      /** Cuts a result back to the caller's own length of this padded argument. */
      trimTo?: Path;
      /** This tensor holds offsets into the tensor at the given path, with or without the final offset. */
      offsetsOf?: Path;
    };

export interface BatchOptions {
  /** Rows or list items in one group. Default 32. A larger request runs alone. */
  maxBatchSize?: number;
  /** How requests are joined or stacked. Lockstep needs none. */
  rules?: Record<Path, BatchRule>;
  /** Each request is one sample without the batch axis, and each result loses it. */
  stack?: boolean;
  /**
   * Default true: requests run in lockstep, and cannot affect each other. With 'results' or false they are joined into
   * one call, and you guarantee that the model does not mix rows. 'results' compares some answers with single calls.
   */
  verify?: boolean | 'results';
  /** For joining: the relative error allowed between a float and that of the single call. Default 1e-4 in float32. */
  tolerance?: number;
  /** For joining: the most steps that padding may add to a request. Default: its own length, or 16. May be Infinity. */
  maxPadding?: number;
}

export interface BatcherOptions extends BatchOptions {
  /** How long a call may wait for other calls to share its group. Default 0. */
  maxDelayMs?: number;
  /** Calls that may wait; more are refused with ERR_TORCH_QUEUE_FULL. Default 100,000. */
  maxQueueSize?: number;
}

export interface Settings {
  readonly maxBatchSize: number;
  readonly rules: readonly (readonly [Path, BatchRule])[];
  readonly stack: boolean;
  readonly verify: boolean | 'results';
  readonly tolerance?: number;
  readonly maxPadding?: number;
  readonly maxDelayMs: number;
  readonly maxQueueSize: number;
}

const DEFAULTS: Settings = {
  maxBatchSize: 32,
  rules: [],
  stack: false,
  verify: true,
  maxDelayMs: 0,
  maxQueueSize: 100_000,
};

const axis = wholeNumber(-MAX_DEPTH, MAX_DEPTH);

const RULE_CHECKS = {
  axis,
  pad: satisfying<number | bigint | boolean>('a number, bigint or boolean', (value) =>
    ['number', 'bigint', 'boolean'].includes(typeof value),
  ),
  padAxis: axis,
  padSide: oneOf(['left', 'right']),
  trimTo: text,
  offsetsOf: text,
};

/** @internal */
export function readRules(rules: unknown, where: string): Settings['rules'] {
  return Object.entries(record(rules, where)).map(([path, rule]) => {
    const place = `${where}[${JSON.stringify(path)}]`;
    if (rule === 'items' || rule === 'shared') return [path, rule];
    if (isPlainObject(rule)) return [path, readOptions(place, rule, RULE_CHECKS)];
    throw argumentError(place, `'items', 'shared' or an object of ${Object.keys(RULE_CHECKS).join(', ')}`, rule);
  });
}

const wholeOrInfinite = (least: number) => (value: unknown, where: string) =>
  value === Infinity ? value : wholeNumber(least)(value, where);

const BATCH_CHECKS = {
  maxBatchSize: wholeNumber(1),
  rules: readRules,
  stack: flag,
  verify: satisfying<boolean | 'results'>(
    "true, false or 'results'",
    (value) => typeof value === 'boolean' || value === 'results',
  ),
  tolerance: satisfying<number>(
    'a number above 0 and below 1',
    (value) => typeof value === 'number' && value > 0 && value < 1,
  ),
  maxPadding: wholeOrInfinite(0),
};

const BATCHER_CHECKS = {
  ...BATCH_CHECKS,
  maxDelayMs: numberFrom(0, MAX_TIMER_MS),
  maxQueueSize: wholeOrInfinite(1),
};

/** @internal */
export function readBatchOptions(options: unknown): Settings {
  return { ...DEFAULTS, maxQueueSize: Infinity, ...readOptions('options', options, BATCH_CHECKS) };
}

/** @internal */
export function readBatcherOptions(options: unknown): Settings {
  return { ...DEFAULTS, ...readOptions('options', options, BATCHER_CHECKS) };
}
