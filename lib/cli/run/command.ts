import type { Command } from 'commander';
import type { Method } from '../../index.js';
import { progress, say } from '../../install/progress.js';
import { TorchError } from '../../support/errors.js';
import { messageOf, plural } from '../../support/text.js';
import { addModelOptions, type ModelFlags, parseCount, withMethod } from '../model-options.js';
import { print, printable } from '../output.js';
import { toJson } from './json-values.js';
import { type Call, type Place, readCalls } from './requests.js';

interface RunFlags extends ModelFlags {
  batchSize: number;
  nested?: boolean;
}

/** Batches' worth of requests that are read ahead of the output. */
const READ_AHEAD = 4;

type Answer = { json: string } | (Place & { error: unknown });

async function runCalls(method: Method, calls: AsyncIterable<Call>, { batchSize, nested }: RunFlags): Promise<void> {
  const batcher = method.batcher({ maxBatchSize: batchSize, maxQueueSize: (READ_AHEAD + 1) * batchSize });
  const counts = { done: 0, failed: 0 };
  const meter = progress(() => `${plural(counts.done, 'request')}, ${counts.failed} failed`);

  async function answer(call: Call): Promise<Answer> {
    try {
      if ('error' in call) return call;
      return { json: JSON.stringify(toJson(await batcher.run(call.request), nested)) };
    } catch (error) {
      return { line: call.line, item: call.item, error };
    }
  }

  async function report(outcome: Answer): Promise<void> {
    counts.done++;
    // Results on the terminal are progress enough.
    if (!process.stdout.isTTY) meter.update();
    if ('json' in outcome) return print(outcome.json);
    const { line, item, error } = outcome;
    const { code, path } = error as Partial<TorchError>;
    counts.failed++;
    process.exitCode = 1;
    const place = item ? `line ${line}, item ${item}` : line && `line ${line}`;
    say(printable(`${place ?? 'error'}: ${messageOf(error)}`));
    // A failure keeps its place in the output, so that result N always answers request N.
    return print(JSON.stringify({ error: { line, item, code, path, message: messageOf(error) } }));
  }

  // Printing waits for earlier answers only, never for more input.
  const unprinted: Promise<void>[] = [];
  let last = Promise.resolve();
  try {
    for await (const call of calls) {
      const outcome = answer(call);
      last = last.then(async () => report(await outcome));
      if (unprinted.push(last) >= READ_AHEAD * batchSize) await unprinted.shift();
    }
  } finally {
    await last;
    await batcher.close();
  }
  if (counts.done === 0) throw new TorchError('ERR_TORCH_ARGUMENT', 'The input is empty. For no arguments, write [].');
  if (counts.done > 1) meter.finish();
}

export function addRunCommand(program: Command): void {
  const command = program
    .command('run')
    .description('run a model on JSON, JSON Lines or .npy, and print one line of JSON for each request')
    .argument('<model>', 'the model file')
    .argument('[input...]', 'JSON or JSON Lines, or one .npy for each argument (default: standard input, also -)');
  addModelOptions(command)
    .option('--batch-size <rows>', 'the most rows that share one model call', parseCount, 32)
    .option('--nested', 'print tensors as nested arrays, in place of { dtype, shape, data }')
    .option('--json', 'accepted for symmetry: the output is always JSON')
    .action((file: string, inputs: string[], flags: RunFlags) =>
      withMethod(file, flags, (method) => runCalls(method, readCalls(inputs, method), flags)),
    );
}
