import { existsSync } from 'node:fs';
import type { Method } from '../../index.js';
import { say } from '../../install/progress.js';
import { TorchError } from '../../support/errors.js';
import { isPlainObject } from '../../support/objects.js';
import { listNames } from '../../support/text.js';
import type { Request } from '../../values/check/arguments.js';
import { type Input, openInput, streamOf } from './input.js';
import { type InputLine, isWholeRequest, jsonValues } from './json-stream.js';
import { isRequestList, requestFromJson } from './json-values.js';
import { type GivenArray, NamedInputs } from './named-inputs.js';
import { FORMATS_READ } from './other-files.js';

/** Where a request stands in a text input. `item` counts from 1 through an array of requests. */
export interface Place {
  line?: number;
  item?: number;
  /** Its fields that `--keep` names. */
  kept?: Record<string, unknown>;
}

/** A request, or why that part of the input is none. */
export type Call = Place & ({ request: Request } | { error: TorchError });

const invalid = (message: string) => new TorchError('ERR_TORCH_ARGUMENT', message);

function callOf(value: unknown, method: Method, inputs: NamedInputs, keep: readonly string[]): Call {
  const fields = isPlainObject(value) ? value : {};
  const kept = Object.fromEntries(keep.map((key) => [key, Object.hasOwn(fields, key) ? fields[key] : null]));
  const absent = keep.find((key) => !Object.hasOwn(fields, key));
  if (absent !== undefined)
    return { kept, error: invalid(`--keep: this request has no field ${JSON.stringify(absent)}.`) };
  const isInput = ([key]: [string, unknown]) => !keep.includes(key) || inputs.names.meaningOf(key);
  const rest = keep.length > 0 ? Object.fromEntries(Object.entries(fields).filter(isInput)) : value;
  try {
    return { kept, request: inputs.fromServerBody(rest) ?? requestFromJson(rest, method.signature) };
  } catch (error) {
    if (!(error instanceof TorchError)) throw error;
    return { kept, error };
  }
}

function callsIn(entry: InputLine, method: Method, inputs: NamedInputs, keep: readonly string[]): Call[] {
  if ('error' in entry) return [entry];
  const { line, value } = entry;
  // Only an object has fields to keep, so an array is then no list of arguments.
  const isList =
    isRequestList(value, method.signature) || (keep.length > 0 && Array.isArray(value) && value.every(isPlainObject));
  if (!isList) return [{ line, ...callOf(value, method, inputs, keep) }];
  return value.map((each, index) => ({ line, item: index + 1, ...callOf(each, method, inputs, keep) }));
}

async function* callsInText(
  { name, text, head }: Extract<Input, { text: unknown }>,
  method: Method,
  inputs: NamedInputs,
  keep: readonly string[],
): AsyncGenerator<Call, void> {
  if (head) {
    // Loaded here, to spare the other commands its parser's start-up.
    const { findHeader, tableRows } = await import('./table.js');
    const header = findHeader(head, inputs);
    if (header) return yield* tableRows(name, text, header, inputs, keep);
    // Otherwise it is JSON Lines whose first line is bad.
    if (!head.some((line) => isWholeRequest(Buffer.from(line)))) {
      const names = listNames([...inputs.names.listed.keys()]) || 'none';
      throw invalid(
        `${name} is text, but not JSON, and has no header that names the model's inputs (${names}). ${FORMATS_READ}`,
      );
    }
  }
  for await (const entry of jsonValues(text)) yield* callsIn(entry, method, inputs, keep);
}

function arraysIn(input: Exclude<Input, { text: unknown }>, key: string | undefined): GivenArray[] {
  if ('array' in input) return [{ key, array: input.array, origin: input.name }];
  return input.arrays.map(([inner, array]) => ({
    key: key === undefined ? inner : `${key}[${JSON.stringify(inner)}]`,
    array,
    origin: `${inner} in ${input.name}`,
  }));
}

/** `NAME=FILE`, unless a file has that whole name. */
function readWord(word: string): { key: string | undefined; path: string } {
  const [, key, path = word] = (existsSync(word) ? null : /^([^=/]+)=(.+)$/s.exec(word)) ?? [];
  return { key, path };
}

/** The requests of one text input, or the one request that files of arrays make together. */
export async function* readCalls(
  words: string[],
  method: Method,
  keep: readonly string[] = [],
): AsyncGenerator<Call, void> {
  const inputs = new NamedInputs(method);
  const arrays: GivenArray[] = [];
  for (const { key, path } of (words.length > 0 ? words : ['-']).map(readWord)) {
    if (path === '-' && process.stdin.isTTY) say('Type one JSON request on each line, and Ctrl-D to end');
    const stream = streamOf(path);
    try {
      const input = await openInput(stream, path);
      if (!('text' in input)) {
        for (const array of arraysIn(input, key)) arrays.push(array);
      } else if (words.length > 1 || key !== undefined) {
        throw invalid(
          `${input.name} is text, which holds whole requests. Give it alone, or only .npy, .npz and .safetensors files.`,
        );
      } else {
        return yield* callsInText(input, method, inputs, keep);
      }
    } finally {
      stream.destroy();
    }
  }
  if (keep.length > 0) throw invalid('--keep is for tables and JSON. Files of arrays make one request.');
  yield { request: inputs.argumentsOf(arrays) };
}
