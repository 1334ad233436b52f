// Reads a request by a table of the fields that its route understands. Each error begins with the field's name.
import { isDeepStrictEqual } from 'node:util';
import { isPlainObject } from '../../support/objects.js';
import { argumentError } from '../../values/input/mismatch.js';
import type { OptionCheck } from '../../values/input/options.js';
import { invalid, quote } from '../protocol/errors.js';

type Checks = Record<string, OptionCheck<unknown>>;
export type Checked<Table> = { [Name in keyof Table]?: Table[Name] extends OptionCheck<infer T> ? T : never };

/** Null counts as absent. A field outside the table is refused, because ignoring it might change the answer. */
export function readFields<Table extends Checks>(fields: unknown, checks: Table, parent?: string): Checked<Table> {
  if (!isPlainObject(fields)) throw argumentError(parent ?? 'The request', 'an object', fields);
  const read: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(fields)) {
    if (value === null) continue;
    const where = parent === undefined ? name : `${parent}.${name}`;
    const check = Object.hasOwn(checks, name) ? checks[name] : undefined;
    if (!check) throw invalid(`${quote(where)}: this server does not know the field. Leave it out.`);
    read[name] = check(value, where);
  }
  return read as Checked<Table>;
}

export function required<T>(value: T | undefined, where: string): T {
  if (value === undefined) throw invalid(`${where}: this field is required.`);
  return value;
}

/** For a field that cannot change the answer, such as `user`. */
export const ignored: OptionCheck<undefined> = () => undefined;

/** For a feature that this server lacks. Clients send many of them by default, at a value that has no effect. */
export function unsupported(...neutralValues: unknown[]): OptionCheck<undefined> {
  const alternative = neutralValues.length > 0 ? `, or send ${JSON.stringify(neutralValues[0])}` : '';
  return (value, where) => {
    if (neutralValues.some((neutral) => isDeepStrictEqual(value, neutral))) return undefined;
    throw invalid(`${where}: this server does not support it. Leave it out${alternative}.`);
  };
}

export function listUpTo<T>(most: number, item: OptionCheck<T>): OptionCheck<T[]> {
  return (value, where) => {
    if (!Array.isArray(value)) throw argumentError(where, 'an array', value);
    if (value.length > most) throw invalid(`${where}: it has ${value.length} items, and the limit is ${most}.`);
    return value.map((each, index) => item(each, `${where}[${index}]`));
  };
}
