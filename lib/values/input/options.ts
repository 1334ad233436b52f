import { TorchError } from '../../support/errors.js';
import { MAX_VALUES } from '../../support/limits.js';
import { isPlainObject } from '../../support/objects.js';
import { argumentError, reading } from './mismatch.js';

/** Checks one option's value and returns it; `where` names the option in the error. */
export type OptionCheck<T> = (value: unknown, where: string) => T;

type Checked<Checks> = { [Name in keyof Checks]?: Checks[Name] extends OptionCheck<infer T> ? T : never };

/** Reads each option once. A misspelt name is an error, because ignoring it would silently change results. */
export function readOptions<Checks extends Record<string, OptionCheck<unknown>>>(
  where: string,
  options: unknown,
  checks: Checks,
): Checked<Checks> {
  if (options === undefined) return {};
  return reading(where, () => {
    const read: Record<string, unknown> = {};
    for (const [name, value] of Object.entries(record(options, where))) {
      const check = Object.hasOwn(checks, name) ? checks[name] : undefined;
      if (!check) {
        const known = Object.keys(checks).join(', ');
        throw new TorchError('ERR_TORCH_ARGUMENT', `${where}: ${JSON.stringify(name)} is not one of ${known}.`);
      }
      if (value !== undefined) read[name] = check(value, `${where}.${name}`);
    }
    return read as Checked<Checks>;
  });
}

export function satisfying<T>(expected: string, fits: (value: unknown) => boolean): OptionCheck<T> {
  return (value, where) => {
    if (!fits(value)) throw argumentError(where, expected, value);
    return value as T;
  };
}

export const flag = satisfying<boolean>('true or false', (value) => typeof value === 'boolean');

export const anyText = satisfying<string>('a string', (value) => typeof value === 'string');

export const text = satisfying<string>(
  'a string',
  (value) => typeof value === 'string' && value !== '' && !value.includes('\0'),
);

/** Returns a copy, so that none of the caller's getters runs later. */
export const record: OptionCheck<Record<string, unknown>> = (value, where) => {
  if (!isPlainObject(value)) throw argumentError(where, 'an object', value);
  return { ...value };
};

export const abortSignal = satisfying<AbortSignal>(
  'an AbortSignal',
  (value) => value instanceof AbortSignal && typeof value.aborted === 'boolean',
);

export function wholeNumber(least: number, most = Number.MAX_SAFE_INTEGER): OptionCheck<number> {
  const range = most === Number.MAX_SAFE_INTEGER ? `of ${least} or more` : `from ${least} to ${most}`;
  return satisfying(
    `a whole number ${range}`,
    (value) => Number.isInteger(value) && (value as number) >= least && (value as number) <= most,
  );
}

export const numberFrom = (least: number, most: number) =>
  satisfying<number>(
    `a number from ${least} to ${most}`,
    (value) => typeof value === 'number' && value >= least && value <= most,
  );

export function oneOf<const T extends string>(choices: readonly T[]): OptionCheck<T> {
  return satisfying(`one of ${choices.join(', ')}`, (value) => choices.includes(value as T));
}

export function listOf<T>(item: OptionCheck<T>): OptionCheck<T[]> {
  return (value, where) => {
    if (!Array.isArray(value)) throw argumentError(where, 'an array', value);
    if (value.length > MAX_VALUES) throw argumentError(where, `at most ${MAX_VALUES} items`, value);
    return Array.from(value, (each, index) => item(each, `${where}[${index}]`));
  };
}

export function mapOf<T>(item: OptionCheck<T>): OptionCheck<ReadonlyMap<string, T>> {
  return (value, where) =>
    new Map(Object.entries(record(value, where)).map(([key, each]) => [key, item(each, `${where}.${key}`)]));
}
