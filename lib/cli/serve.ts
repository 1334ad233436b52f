import { readFileSync } from 'node:fs';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { configure } from '../bridge/configure.js';
import type { ModelPath, ServeOptions } from '../serve/index.js';
import { DEFAULT_LIMITS, DEFAULT_TIMES } from '../serve/protocol/limits.js';
import { TorchError } from '../support/errors.js';
import { MAX_TIMER_MS } from '../support/limits.js';
import { messageOf, plural } from '../support/text.js';
import { addModelOptions, loadOptionsOf, type ModelFlags, parseCount, repeated } from './model-options.js';
import { print, printable } from './output.js';

interface Flags extends ModelFlags, Omit<ServeOptions, 'load' | 'batch' | 'tls' | 'pollMs' | 'loadModels'> {
  maxBatchSize?: number;
  maxDelayMs?: number;
  maxQueueSize?: number;
  poll?: number;
  threads?: number;
  name?: string;
  loadModel?: string[];
  allowedHost?: string[];
  tlsCert?: string;
  tlsKey?: string;
  tlsCa?: string;
  check?: boolean;
}

function number(text: string): number {
  if (!/^\d+(\.\d+)?$/.test(text)) throw new InvalidArgumentError('Expected a number.');
  return Number(text);
}

export function addServeCommand(program: Command): void {
  const { maxBodyBytes, maxElements, maxValues, maxQueueSize, maxSequences } = DEFAULT_LIMITS;
  addModelOptions(program.command('serve'))
    .description('serve models over the Open Inference Protocol (KServe v2, Triton)')
    .argument('<path...>', 'model files, or Triton model repositories')
    .option('--port <port>', 'the HTTP port; 0 takes a free one', number, 8000)
    .option('--grpc-port <port>', 'serve gRPC too, on this port', number)
    .option('--host <host>', 'the address to bind; 0.0.0.0 opens the server to the network', '127.0.0.1')
    .option('--name <name>', 'the name to serve one model under')
    .option('--load-model <name>', 'load only this model at the start; may be repeated', repeated)
    .option('--check', 'load and smoke-test every model, and exit with 1 if any fails')
    .option('--exit-on-error', 'exit if any model or version is refused at the start')
    .option('--strict-readiness', 'be ready only while every model is')
    .option('--model-control', 'let clients load and unload models')
    .option('--poll <seconds>', 'look for changed models this often (SIGHUP does so once)', number)
    .option('--threads <count>', 'threads for one operator (default: every core)', parseCount)
    .option('--max-batch-size <rows>', "rows that may share a model call (default: the config's, else 32)", parseCount)
    .option('--max-delay-ms <ms>', "how long a batch waits to fill (default: the config's, else 0)", number)
    .option(
      '--max-queue-size <requests>',
      `requests that may wait for each model (default: ${maxQueueSize})`,
      parseCount,
    )
    .option('--max-sequences <count>', 'sequences that each model may have open', parseCount, maxSequences)
    .option('--max-body-bytes <bytes>', 'the largest body or message, as sent and inflated', number, maxBodyBytes)
    .option('--max-pending-bytes <bytes>', 'bytes of requests and responses in flight (default: 8 bodies)', number)
    .option('--max-elements <count>', 'tensor elements in one request', parseCount, maxElements)
    .option('--max-values <count>', 'JSON values in one request', parseCount, maxValues)
    .option('--timeout-ms <ms>', 'the deadline of a request', parseCount)
    .option('--load-timeout-ms <ms>', 'how long a version may take to load', parseCount, DEFAULT_TIMES.loadTimeoutMs)
    .option('--drain-ms <ms>', 'how long a shutdown waits for requests', number, DEFAULT_TIMES.drainMs)
    .addOption(new Option('--token <token>', 'demand this bearer token').env('LIBTORCH_NODE_TOKEN'))
    .addOption(
      new Option('--control-token <token>', 'let clients with this token load and unload models').env(
        'LIBTORCH_NODE_CONTROL_TOKEN',
      ),
    )
    .option('--tls-cert <file>', 'serve over TLS, with this PEM certificate chain')
    .option('--tls-key <file>', "the certificate's PEM key")
    .option('--tls-ca <file>', 'demand client certificates that this PEM authority has signed')
    .option('--cors <origin>', "let pages of this origin, or '*', call the server; may be repeated", repeated)
    .option('--allowed-host <name>', 'answer to this domain name on a loopback address; may be repeated', repeated)
    .option('--shared-state', 'let all clients of a model with state share one state')
    .option('--stall-ms <ms>', 'drop a client that makes no progress for this long', parseCount, DEFAULT_TIMES.stallMs)
    .option('--access-log', 'write a line of JSON to stdout for each request')
    .action(run);
}

function readTls(cert: string | undefined, key: string | undefined, ca: string | undefined): ServeOptions['tls'] {
  if (!cert && !key && !ca) return undefined;
  if (!cert || !key) throw new TorchError('ERR_TORCH_ARGUMENT', 'TLS needs both --tls-cert and --tls-key.');
  return { cert: readFileSync(cert), key: readFileSync(key), ca: ca ? readFileSync(ca) : undefined };
}

async function run(given: string[], flags: Flags, command: Command): Promise<void> {
  const { method, tensor, opLibrary, device, dtype, optimize, grad, quantize, cudaGraphs, ...others } = flags;
  const {
    maxBatchSize,
    maxDelayMs,
    maxQueueSize,
    poll,
    threads,
    name,
    loadModel,
    allowedHost,
    tlsCert,
    tlsKey,
    tlsCa,
    check,
    ...rest
  } = others;
  if (name !== undefined && given.length > 1) throw new TorchError('ERR_TORCH_ARGUMENT', '--name goes with one path.');
  // Flags left at their defaults must not be passed on: a device would override the config's, and a method would stop a
  // decoder from being served as a generator.
  const ifAsked = (flag: 'device' | 'method') =>
    command.getOptionValueSource(flag) === 'default' ? undefined : flags[flag];
  if (threads) configure({ threads });
  const paths = given.map((path) => ({ path, method: ifAsked('method'), name }));
  const options: ServeOptions = {
    ...rest,
    load: { ...loadOptionsOf({ ...flags, device: ifAsked('device') }), tensors: tensor },
    batch: { maxBatchSize, maxDelayMs, maxQueueSize },
    pollMs: poll && Math.ceil(poll * 1000),
    loadModels: loadModel,
    allowedHosts: allowedHost,
    tls: readTls(tlsCert, tlsKey, tlsCa),
    log: (line) => console.error(printable(line)),
  };
  try {
    await (check ? runCheck(paths, options) : runServer(paths, options));
  } finally {
    exitAfter(200);
  }
}

/** Forces an exit if a call that cannot be stopped keeps the process alive. The timer itself does not. */
function exitAfter(milliseconds: number): void {
  setTimeout(() => process.exit(), Math.min(milliseconds, MAX_TIMER_MS)).unref();
}

async function runCheck(paths: ModelPath[], options: ServeOptions): Promise<void> {
  const { checkModels } = await import('../serve/check.js');
  const findings = await checkModels(paths, options);
  for (const { name, version, passed, detail } of findings) {
    await print(printable(`${passed ? 'ok    ' : 'FAILED'} ${name}${version ? ` version ${version}` : ''}: ${detail}`));
  }
  const failed = findings.filter(({ passed }) => !passed).length;
  await print(`${failed} of ${plural(findings.length, 'check')} failed.`);
  if (failed > 0) process.exitCode = 1;
}

async function runServer(paths: ModelPath[], options: ServeOptions): Promise<void> {
  const { serve } = await import('../serve/index.js');
  const starting = serve(paths, options);
  const stopped = new Promise<void>((resolve) => {
    const stop = () => {
      // With the listeners removed, a second signal ends the process at once.
      process.off('SIGTERM', stop).off('SIGINT', stop);
      // Start the shutdown deadline here, so that it also applies while the models are still loading.
      exitAfter((options.drainMs ?? 0) + 1000);
      resolve();
    };
    process.on('SIGTERM', stop).on('SIGINT', stop);
  });
  process.on('SIGHUP', () => {
    starting.then((server) => server.reload()).catch((error) => console.error(`Cannot reload. ${messageOf(error)}`));
  });

  const server = await starting;
  if (server.grpcAddress) console.log(`Serving gRPC on ${server.grpcAddress}`);
  console.log(`Serving on ${server.url}`);
  await stopped;
  console.error('Finishing the requests in flight.');
  await server.close();
}
