// Compares a new file, on the runtime that will run it, with the answers that the eager model gave in Python.
import { type ChatMessage, tokenizer } from '../../generate/index.js';
import { type DType, type Model, ops, Tensor } from '../../index.js';
import { hasCode } from '../../support/errors.js';
import { isPlainObject, sameItems } from '../../support/objects.js';
import { formatShape } from '../../support/text.js';
import { DTYPE_INFO } from '../../values/tensor/dtypes.js';
import { type GenerationCheck, inGenerations } from './compare-generations.js';
import { inTasks, type TaskCheck } from './compare-tasks.js';

type Named = Record<string, unknown>;

/** As python/exporter/archive.py writes them. */
export interface Checks {
  calls: { method: string; request: Named; result: unknown }[];
  texts: { text: string | ChatMessage[]; pair?: string; ids: number[]; decoded?: string | null }[];
  generations: GenerationCheck[];
  tasks: TaskCheck[];
}

/** As a share of the largest expected value. Rounding alone stays well under these. */
const TOLERANCES = { float32: 1e-4, float16: 2e-2, bfloat16: 1e-1 };

export type Precision = keyof typeof TOLERANCES;
export const PRECISIONS = Object.keys(TOLERANCES);

export function parseChecks(json: string): Checks {
  return JSON.parse(json, (_, value) => {
    if (typeof value?.file === 'string') return Buffer.from(value.file, 'base64');
    if (typeof value?.bytes !== 'string') return value;
    const { dtype, shape, bytes } = value as { dtype: DType; shape: number[]; bytes: string };
    const { buffer } = new Uint8Array(Buffer.from(bytes, 'base64'));
    return new Tensor(dtype, shape, new DTYPE_INFO[dtype].Data(buffer));
  });
}

function differenceOf(actual: unknown, expected: unknown, path: string, tolerance: number): string | undefined {
  if (isPlainObject(expected)) {
    const inner = ([key, item]: [string, unknown]) =>
      differenceOf(Object(actual)[key], item, `${path}.${key}`, tolerance);
    return Object.entries(expected).map(inner).find(Boolean);
  }
  const wanted = expected as Tensor;
  if (!Tensor.isTensor(actual) || !sameItems(actual.shape, wanted.shape)) {
    return `${path} does not have the shape ${formatShape(wanted.shape)}`;
  }
  // Some models rule a token out by a logit of minus infinity.
  const error = ops.where(ops.eq(actual, wanted), 0, actual.sub(wanted).abs()).max().item() as number;
  const scale = ops.nan_to_num(wanted, 0, 0, 0).abs().max().item() as number;
  if (error <= tolerance * scale) return undefined;
  return `${path} is off by ${error.toPrecision(2)}, where its values reach ${scale.toPrecision(2)}`;
}

async function inCalls(model: Model, { calls }: Checks, tolerance: number): Promise<string | undefined> {
  for (const { method, request, result } of calls) {
    const actual = await model.method(method).run(request);
    const difference = differenceOf(actual, result, 'result', tolerance);
    const [name, first] = Object.entries(request)[0] as [string, Tensor];
    if (difference) return `for ${name} of ${formatShape(first.shape)}, ${method}'s ${difference}`;
  }
  return undefined;
}

function inTexts(model: Model, { texts }: Checks): string | undefined {
  for (const { text, pair, ids, decoded } of texts) {
    const made =
      typeof text === 'string' && pair !== undefined
        ? Array.from(tokenizer(model).inputs(text, { pair, truncate: true }).input_ids?.data ?? [], Number)
        : tokenizer(model).encode(text);
    if (!sameItems(made, ids)) {
      const fix = 'Add --no-tokenizer, and tokenise by other means';
      return `its tokenizer makes [${made}] of ${JSON.stringify(text)}, and Python's [${ids}]. ${fix}`;
    }
    const read = tokenizer(model).decode(ids);
    if (read !== (decoded ?? read)) {
      return `its tokenizer makes ${JSON.stringify(read)} of [${ids}], and Python's ${JSON.stringify(decoded)}`;
    }
  }
  return undefined;
}

/** The first way in which the file differs, if there is one. `skip` is told what cannot be compared. */
export async function findDifference(model: Model, checks: Checks, dtype: Precision, skip: (reason: string) => void) {
  const tolerance = TOLERANCES[dtype];
  const difference =
    (await inCalls(model, checks, tolerance)) ?? (await inGenerations(model, checks.generations, dtype));
  try {
    return difference ?? inTexts(model, checks) ?? (await inTasks(model, checks.tasks, tolerance));
  } catch (error) {
    if (!hasCode(error, 'ERR_TORCH_RUNTIME')) throw error;
    skip(`Raw input was not compared with Python's. ${(error as Error).message}`);
    return undefined;
  }
}
