import { type Command, InvalidArgumentError } from 'commander';
import { progress, say } from '../../install/progress.js';
import { Method } from '../../model/method.js';
import type { TorchError } from '../../support/errors.js';
import { messageOf, plural } from '../../support/text.js';
import {
  addModelOptions,
  loadOptionsOf,
  type ModelFlags,
  parseCount,
  repeated,
  withMethod,
  withModel,
} from '../model-options.js';
import { printable } from '../output.js';
import { badInput } from './errors.js';
import { isMediaFile, type MediaFlags, mediaTaskOf, runMedia } from './media.js';
import {
  addPromptOptions,
  type PromptFlags,
  parseNumber,
  refuseFlags,
  refusePromptFlags,
  runPrompt,
} from './prompt.js';
import { type InputRequest, type RequestOrigin, readRequests } from './requests.js';
import { printResult } from './result-line.js';

interface RunFlags extends ModelFlags, PromptFlags, MediaFlags {
  batchSize: number;
  nested?: boolean;
  keep?: string[];
}

/** How many batches of requests are read ahead of the output. */
const READ_AHEAD = 4;

type Outcome = RequestOrigin & ({ result: unknown } | { error: unknown });

async function runRequests(
  method: Method,
  requests: AsyncIterable<InputRequest>,
  { batchSize, nested, keep }: RunFlags,
): Promise<void> {
  // A compiled package has no graph for lockstep, and joining its requests could change their results.
  const maxBatchSize = Method.invokerOf(method).hasGraph ? batchSize : 1;
  const batcher = method.batcher({ maxBatchSize, maxQueueSize: (READ_AHEAD + 1) * batchSize });
  const counts = { done: 0, failed: 0 };
  const meter = progress(() => `${plural(counts.done, 'request')}, ${counts.failed} failed`);

  // The callbacks must not capture the request: its parsed JSON is far larger than the tensors that the batcher holds.
  function submit(input: InputRequest): Promise<Outcome> {
    if ('error' in input) return Promise.resolve(input);
    const { request, line, item, kept } = input;
    return batcher.run(request).then(
      (result) => ({ kept, result }),
      (error: unknown) => ({ line, item, kept, error }),
    );
  }

  async function report(outcome: Outcome): Promise<void> {
    counts.done++;
    // On a terminal, the results themselves show the progress.
    if (!process.stdout.isTTY) meter.update();
    const { kept } = outcome;
    if ('result' in outcome) return printResult(keep ? { ...kept, result: outcome.result } : outcome.result, nested);
    const { line, item, error } = outcome;
    const { code, path } = error as Partial<TorchError>;
    counts.failed++;
    process.exitCode = 1;
    const place = item ? `line ${line}, item ${item}` : line && `line ${line}`;
    say(printable(`${place ?? 'error'}: ${messageOf(error)}`));
    // A failure keeps its place in the output, so that result N always answers request N.
    return printResult({ ...kept, error: { line, item, code, path, message: messageOf(error) } });
  }

  // Printing a result waits only for earlier results, never for more input.
  const unprinted: Promise<void>[] = [];
  let last = Promise.resolve();
  try {
    for await (const input of requests) {
      const outcome = submit(input);
      last = last.then(async () => report(await outcome));
      if (unprinted.push(last) >= READ_AHEAD * batchSize) await unprinted.shift();
    }
  } finally {
    await last;
    await batcher.close();
  }
  if (counts.done === 0) throw badInput('The input is empty. For no arguments, write [].');
  if (counts.done > 1) meter.finish();
}

function parseKeep(name: string, earlier?: string[]): string[] {
  if (name === 'result' || name === 'error') throw new InvalidArgumentError('The output has a field of that name.');
  return repeated(name, earlier);
}

function run(file: string, inputs: string[], flags: RunFlags): Promise<void> {
  const { prompt } = flags;
  if (prompt === undefined && inputs.some(isMediaFile)) {
    return withModel(file, loadOptionsOf(flags), (model) => {
      const { flags: taken } = mediaTaskOf(model);
      const others = { ...flags, ...Object.fromEntries(taken.map((name) => [name, undefined])) };
      if (flags.method !== 'forward') throw badInput('--method is not for a picture or a sound.');
      refuseFlags(others, ['keep', 'language', 'threshold', 'topK'], 'is not for this model and input.');
      refusePromptFlags(others);
      return runMedia(model, inputs, flags);
    });
  }
  refuseFlags(flags, ['language', 'threshold'], 'goes with a sound or a picture.');
  if (prompt === undefined) {
    refusePromptFlags(flags);
    return withMethod(file, flags, (method) => runRequests(method, readRequests(inputs, method, flags.keep), flags));
  }
  if (inputs.length > 0 || flags.keep || flags.method !== 'forward') {
    throw badInput('--prompt takes the place of an input, --keep and --method. Leave those out.');
  }
  return withModel(file, loadOptionsOf(flags), (model) => runPrompt(model, prompt, flags));
}

export function addRunCommand(program: Command): void {
  const command = program
    .command('run')
    .description(
      'run a model on JSON, a table, arrays, a text, pictures or sounds, and print one line of JSON for each request',
    )
    .argument('<model>', 'the model file')
    .argument(
      '[input...]',
      'JSON, CSV or TSV; or .npy, .npz and .safetensors, each also as NAME=FILE; or pictures or sounds (default: standard input, also -)',
    );
  addModelOptions(command)
    .option('--batch-size <rows>', 'the most rows that run together', parseCount, 32)
    .option(
      '--keep <name>',
      'a column or field, such as an id, to print beside each result; may be repeated',
      parseKeep,
    )
    .option('--nested', 'print tensors as nested arrays, in place of { dtype, shape, data }')
    .option('--language <language>', 'transcribe: what is spoken (default: it is detected)')
    .option('--threshold <score>', 'detect: the score that an object must pass (default: 0.5)', parseNumber)
    .option('--json', 'print a generated answer as JSON; any other output always is');
  addPromptOptions(command).action(run);
}
