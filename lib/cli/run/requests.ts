import { existsSync } from 'node:fs';
import type { Method } from '../../index.js';
import { say } from '../../install/progress.js';
import { TorchError } from '../../support/errors.js';
import { isPlainObject } from '../../support/objects.js';
import { listNames } from '../../support/text.js';
import type { Request } from '../../values/check/arguments.js';
import { badInput, FORMATS_READ } from './errors.js';
import { type Input, openInput, streamOf } from './input.js';
import { isJsonLine, type JsonEntry, jsonValues } from './json-stream.js';
import { isRequestList, requestFromJson } from './json-values.js';
import { type GivenArray, NamedInputs } from './named-inputs.js';

/** Where in a text input a request comes from. `item` is its position, from 1, in an array of requests. */
export interface RequestOrigin {
  line?: number;
  item?: number;
  /** The request's fields that `--keep` names. */
  kept?: Record<string, unknown>;
}

/** A request of the input, or the error that takes its place. */
export type InputRequest = RequestOrigin & ({ request: Request } | { error: TorchError });

function requestOf(value: unknown, method: Method, inputs: NamedInputs, keep: readonly string[]): InputRequest {
  const fields = isPlainObject(value) ? value : {};
  const kept = Object.fromEntries(keep.map((key) => [key, Object.hasOwn(fields, key) ? fields[key] : null]));
  const absent = keep.find((key) => !Object.hasOwn(fields, key));
  if (absent !== undefined)
    return { kept, error: badInput(`--keep: this request has no field ${JSON.stringify(absent)}.`) };
  const isInput = ([key]: [string, unknown]) => !keep.includes(key) || inputs.names.meaningOf(key);
  const rest = keep.length > 0 ? Object.fromEntries(Object.entries(fields).filter(isInput)) : value;
  try {
    return { kept, request: inputs.fromServerBody(rest) ?? requestFromJson(rest, method.signature) };
  } catch (error) {
    if (!(error instanceof TorchError)) throw error;
    return { kept, error };
  }
}

function requestsIn(entry: JsonEntry, method: Method, inputs: NamedInputs, keep: readonly string[]): InputRequest[] {
  if ('error' in entry) return [entry];
  const { line, value } = entry;
  // --keep needs named fields, so with that option an array of objects is always a list of requests.
  const isList =
    isRequestList(value, method.signature) || (keep.length > 0 && Array.isArray(value) && value.every(isPlainObject));
  if (!isList) return [{ line, ...requestOf(value, method, inputs, keep) }];
  return value.map((each, index) => ({ line, item: index + 1, ...requestOf(each, method, inputs, keep) }));
}

async function* requestsInText(
  { name, text, head }: Extract<Input, { text: unknown }>,
  method: Method,
  inputs: NamedInputs,
  keep: readonly string[],
): AsyncGenerator<InputRequest, void> {
  if (head) {
    // Imported late, so that other inputs and commands do not pay for loading the CSV parser.
    const { findHeader, tableRows } = await import('./table.js');
    const header = findHeader(head, inputs);
    if (header) return yield* tableRows(name, text, header, inputs, keep);
    // Text without a header may still be JSON Lines whose first line is bad.
    if (!head.some((line) => isJsonLine(Buffer.from(line)))) {
      const names = listNames([...inputs.names.listed.keys()]) || 'none';
      throw badInput(
        `${name} is text, but not JSON, and has no header that names the model's inputs (${names}). ${FORMATS_READ}`,
      );
    }
  }
  for await (const entry of jsonValues(text)) yield* requestsIn(entry, method, inputs, keep);
}

function arraysIn(input: Exclude<Input, { text: unknown }>, key: string | undefined): GivenArray[] {
  if ('array' in input) return [{ key, array: input.array, origin: input.name }];
  return input.arrays.map(([inner, array]) => ({
    key: key === undefined ? inner : `${key}[${JSON.stringify(inner)}]`,
    array,
    origin: `${inner} in ${input.name}`,
  }));
}

/** Splits `NAME=FILE`, unless a file with that whole name exists. */
function parseOperand(operand: string): { key: string | undefined; path: string } {
  const [, key, path = operand] = (existsSync(operand) ? null : /^([^=/]+)=(.+)$/s.exec(operand)) ?? [];
  return { key, path };
}

/** The requests of one text input, or the one request that files of arrays make together. */
export async function* readRequests(
  operands: string[],
  method: Method,
  keep: readonly string[] = [],
): AsyncGenerator<InputRequest, void> {
  const inputs = new NamedInputs(method);
  const arrays: GivenArray[] = [];
  for (const { key, path } of (operands.length > 0 ? operands : ['-']).map(parseOperand)) {
    if (path === '-' && process.stdin.isTTY) say('Type one JSON request on each line, and Ctrl-D to end');
    const stream = streamOf(path);
    try {
      const input = await openInput(stream, path);
      if (!('text' in input)) {
        for (const array of arraysIn(input, key)) arrays.push(array);
      } else if (operands.length > 1 || key !== undefined) {
        throw badInput(
          `${input.name} is text, which holds whole requests. Give it alone, or only .npy, .npz and .safetensors files.`,
        );
      } else {
        return yield* requestsInText(input, method, inputs, keep);
      }
    } finally {
      stream.destroy();
    }
  }
  if (keep.length > 0) throw badInput('--keep is for tables and JSON. Files of arrays make one request.');
  yield { request: inputs.argumentsOf(arrays) };
}
