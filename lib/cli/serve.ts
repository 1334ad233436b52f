import { type Command, InvalidArgumentError, Option } from 'commander';
import { configure } from '../bridge/configure.js';
import type { ServeOptions } from '../serve/index.js';
import { DEFAULT_LIMITS } from '../serve/protocol/limits.js';
import { messageOf } from '../support/text.js';
import { addModelOptions, type ModelFlags, parseCount } from './model-options.js';

interface Flags
  extends ModelFlags,
    Pick<ServeOptions, 'port' | 'host' | 'token' | 'modelControl' | 'maxBodyBytes' | 'maxElements' | 'maxValues'> {
  maxBatchSize?: number;
  maxDelayMs?: number;
  maxQueueSize?: number;
  poll?: number;
  threads?: number;
}

function number(text: string): number {
  if (!/^\d+(\.\d+)?$/.test(text)) throw new InvalidArgumentError('Expected a number.');
  return Number(text);
}

export function addServeCommand(program: Command): void {
  const { maxBodyBytes, maxElements, maxValues, maxQueueSize } = DEFAULT_LIMITS;
  addModelOptions(program.command('serve'))
    .description('serve models over the Open Inference Protocol (KServe v2, Triton)')
    .argument('<path...>', 'model files, or Triton model repositories')
    .option('--port <port>', 'the port; 0 takes a free one', number, 8000)
    .option('--host <host>', 'the address to bind; 0.0.0.0 opens the server to the network', '127.0.0.1')
    .option('--threads <count>', 'threads for one operator (default: every core)', parseCount)
    .option('--max-batch-size <rows>', "rows that may share a model call (default: the config's, else 32)", parseCount)
    .option('--max-delay-ms <ms>', "how long a request waits for company (default: the config's, else 0)", number)
    .option(
      '--max-queue-size <requests>',
      `requests that may wait for each model (default: ${maxQueueSize})`,
      parseCount,
    )
    .option('--max-body-bytes <bytes>', 'the largest body, as sent and inflated', number, maxBodyBytes)
    .option('--max-elements <count>', 'tensor elements in one request', parseCount, maxElements)
    .option('--max-values <count>', 'JSON values in one request', parseCount, maxValues)
    .addOption(new Option('--token <token>', 'demand this bearer token').env('LIBTORCH_NODE_TOKEN'))
    .option('--model-control', 'let clients load and unload models')
    .option('--poll <seconds>', 'look for changed models this often (SIGHUP does so once)', number)
    .action(run);
}

async function run(paths: string[], flags: Flags, command: Command): Promise<void> {
  const { method, tensor, opLibrary, device, dtype, optimize, grad, ...others } = flags;
  const { maxBatchSize, maxDelayMs, maxQueueSize, poll, threads, ...rest } = others;
  // Only a device that was asked for overrides a config's.
  const chosen = command.getOptionValueSource('device') === 'default' ? undefined : device;
  if (threads) configure({ threads });
  const { serve } = await import('../serve/index.js');
  const starting = serve(
    paths.map((path) => ({ path, method })),
    {
      ...rest,
      load: { device: chosen, dtype, optimize, grad, tensors: tensor, opLibraries: opLibrary },
      batch: { maxBatchSize, maxDelayMs, maxQueueSize },
      pollMs: poll && Math.ceil(poll * 1000),
    },
  );
  const stopped = new Promise<void>((resolve) => {
    const stop = () => {
      // A second signal then ends the process at once.
      process.off('SIGTERM', stop).off('SIGINT', stop);
      resolve();
    };
    process.on('SIGTERM', stop).on('SIGINT', stop);
  });
  process.on('SIGHUP', () => {
    starting.then((server) => server.reload()).catch((error) => console.error(`Cannot reload. ${messageOf(error)}`));
  });

  const server = await starting;
  console.log(`Serving on ${server.url}`);
  await stopped;
  console.error('Finishing the requests in hand.');
  await server.close();
}
