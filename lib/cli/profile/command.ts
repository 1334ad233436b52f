import { writeFileSync } from 'node:fs';
import type { Command } from 'commander';
import type { TimedCall } from '../../bridge/descriptions.js';
import { say } from '../../install/progress.js';
import { Method } from '../../model/method.js';
import { TorchError } from '../../support/errors.js';
import type { Request } from '../../values/check/arguments.js';
import { parseSeconds } from '../bench.js';
import { addModelOptions, type ModelFlags, parseCount, withMethod } from '../model-options.js';
import { print, printable, printJson } from '../output.js';
import { SAMPLE_HELP, sampleRequests } from '../sample-requests.js';
import { describeProfile, summarise } from './summary.js';
import { traceOf } from './trace.js';

interface ProfileFlags extends ModelFlags {
  seconds: number;
  top: number;
  trace?: string;
  json?: boolean;
}

const MAX_REQUESTS = 16;
const MIN_ROUNDS = 3;
const MAX_ROUNDS = 200;

const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1] as number;
const mean = (values: number[]) => values.reduce((a, b) => a + b) / values.length;

/** For each request, what `measure` gave in each round. */
async function inRounds<T>(
  requests: Request[],
  seconds: number,
  measure: (request: Request) => Promise<T>,
): Promise<T[][]> {
  const results = requests.map((): T[] => []);
  const end = performance.now() + seconds * 1000;
  for (let round = 0; round < MIN_ROUNDS || (round < MAX_ROUNDS && performance.now() < end); round++) {
    for (const [index, request] of requests.entries()) results[index]?.push(await measure(request));
  }
  return results;
}

/** The run of the median length, which a pause of the machine has not stretched. */
function typical(runs: TimedCall[]): TimedCall {
  const lengths = runs.map(({ microseconds }) => microseconds.reduce((a, b) => a + b, 0));
  return runs[lengths.indexOf(median(lengths))] as TimedCall;
}

async function profile(method: Method, inputs: string[], flags: ProfileFlags): Promise<void> {
  const invoker = Method.invokerOf(method);
  if (!invoker.hasGraph) {
    const fix = 'Profile the archive that it was compiled from, or time it with bench.';
    throw new TorchError('ERR_TORCH_ARGUMENT', `A compiled package has no operators to time. ${fix}`);
  }
  const requests = (await sampleRequests(inputs, method, flags.tensor !== undefined)).slice(0, MAX_REQUESTS);
  const timed = (request: Request, describes: boolean) =>
    invoker.run(invoker.check(request, 'run'), undefined, { kind: 'profile', describes }) as Promise<TimedCall>;
  const descriptions: TimedCall[] = [];
  for (const request of requests) descriptions.push(await timed(request, true));
  const runs = (await inRounds(requests, flags.seconds * 0.75, (request) => timed(request, false))).map(typical);
  const plain = await inRounds(requests, flags.seconds * 0.25, async (request) => {
    const start = performance.now();
    await method.run(request);
    return performance.now() - start;
  });
  const summary = {
    requests: requests.length,
    device: invoker.device,
    callMs: mean(plain.map(median)),
    ...summarise(descriptions, runs),
    batching: await method.explainBatching([...requests, ...requests]),
  };
  await (flags.json ? printJson(summary) : print(printable(describeProfile(summary, flags.top))));
  if (flags.trace === undefined) return;
  writeFileSync(flags.trace, JSON.stringify(traceOf(descriptions, runs, invoker.path)));
  say(`Wrote ${flags.trace}, which Perfetto opens.`);
}

export function addProfileCommand(program: Command): void {
  const command = program
    .command('profile')
    .description('show where the time of a call goes, by module and by operator')
    .argument('<model>', 'the model file')
    .argument('[input...]', SAMPLE_HELP);
  addModelOptions(command)
    .option('--trace <file>', "write each request's operators as a trace for Perfetto")
    .option('--top <rows>', 'the most rows of each table', parseCount, 15)
    .option('--seconds <seconds>', 'the time to measure for', parseSeconds, 1)
    .option('--json', 'print all rows as JSON')
    .action((file: string, inputs: string[], flags: ProfileFlags) =>
      withMethod(file, flags, (method) => profile(method, inputs, flags)),
    );
}
