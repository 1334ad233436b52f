// Runs a file's examples, and compares the answers with Python's.
import { tokenizer } from '../generate/index.js';
import type { Model } from '../model/model.js';
import { hasCode } from '../support/errors.js';
import { sameItems } from '../support/objects.js';
import { messageOf } from '../support/text.js';
import { Differences, type Finding } from './differences.js';
import { inGenerations } from './generations.js';
import type { Tolerance } from './precision.js';
import type { ExampleCall, Examples } from './stored.js';
import { inTasks } from './tasks.js';

/** A call whose shapes recur is planned, or on a GPU may be captured. The fourth is the first to be replayed. */
const ROUNDS = 4;

type Run = (call: ExampleCall) => Promise<unknown>;

/** Compares `calls` alone, `rounds` times over, and then in batches. It leaves no trace in the model's state. */
export async function inCalls(
  model: Model,
  { calls, varies }: Examples,
  tolerance: Tolerance,
  rounds = ROUNDS,
): Promise<Finding[]> {
  const differences = new Differences(varies);
  const failures: Finding[] = [];
  async function compare(run: Run, index: number, how: string): Promise<void> {
    const call = calls[index] as ExampleCall;
    const where = `example ${index + 1}${how}`;
    try {
      differences.add(
        await run(call),
        call.result,
        [call.method === 'forward' ? 'result' : `${call.method}.result`],
        where,
      );
    } catch (error) {
      failures.push({ subject: call.method, detail: `${where} fails: ${messageOf(error)}`, passed: false });
    }
  }
  async function inOrder(run: Run, how: string): Promise<void> {
    for (const index of calls.keys()) await compare(run, index, how);
  }
  const alone: Run = ({ method, request }) => model.method(method).run(request);
  const batchers = new Map(calls.map(({ method }) => [method, model.method(method).batcher()]));
  if (model.stateful) {
    const stream = async (batcher: ReturnType<Model['batcher']> | undefined, how: string) => {
      await using sequence = model.sequence(batcher && { batcher });
      await inOrder(({ method, request }) => sequence.method(method).run(request), how);
    };
    await stream(undefined, '');
    await Promise.all([1, 2].map(() => stream(batchers.get('forward'), ', in a batch,')));
  } else {
    for (let round = 0; round < rounds; round++) await inOrder(alone, '');
    // Each example goes in twice, so that it meets both its own shapes and the others'.
    const batched: Run = ({ method, request }) => (batchers.get(method) as ReturnType<Model['batcher']>).run(request);
    await Promise.all([...calls.keys(), ...calls.keys()].map((index) => compare(batched, index, ', in a batch,')));
  }
  await Promise.all(Array.from(batchers.values(), (batcher) => batcher.close()));
  return [...failures.slice(0, 1), ...differences.findings(tolerance)];
}

function inTexts(model: Model, texts: Examples['texts']): string | undefined {
  for (const { text, pair, ids, decoded } of texts) {
    const made =
      typeof text === 'string' && pair !== undefined
        ? Array.from(tokenizer(model).inputs(text, { pair, truncate: true }).input_ids?.data ?? [], Number)
        : tokenizer(model).encode(text);
    if (!sameItems(made, ids)) {
      const fix = 'Export with --no-tokenizer, and tokenise by other means';
      return `it makes [${made}] of ${JSON.stringify(text)}, and Python's [${ids}]. ${fix}`;
    }
    const read = tokenizer(model).decode(ids);
    if (read !== (decoded ?? read))
      return `it makes ${JSON.stringify(read)} of [${ids}], and Python's ${JSON.stringify(decoded)}`;
  }
  return undefined;
}

/** Compares all the examples. `skip` is told what cannot be compared, because an optional package is missing. */
export async function replay(
  model: Model,
  examples: Examples,
  tolerance: Tolerance,
  skip: (reason: string) => void,
): Promise<Finding[]> {
  const { generations, texts, tasks } = examples;
  const findings = [
    ...(await inCalls(model, examples, tolerance)),
    ...(await inGenerations(model, generations, tolerance)),
  ];
  const add = (subject: string, detail: string | undefined) =>
    findings.push({ subject, ...(detail && { detail }), passed: detail === undefined });
  try {
    if (texts.length > 0) add('tokenizer', inTexts(model, texts));
    if (tasks.length > 0) add('raw input', await inTasks(model, tasks, tolerance.share));
  } catch (error) {
    if (!hasCode(error, 'ERR_TORCH_RUNTIME')) throw error;
    skip(`Raw input was not compared with Python's. ${(error as Error).message}`);
  }
  return findings;
}

/** The first way in which the answers differ from Python's, if there is one. */
export function firstFailure(findings: readonly Finding[]): string | undefined {
  const failed = findings.find(({ passed }) => !passed);
  return failed && `${failed.subject}: ${failed.detail?.replace(/\.$/, '')}`;
}
