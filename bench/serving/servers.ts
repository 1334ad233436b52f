import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, parse } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { python } from '../../scripts/python.js';
import { freePorts, httpPost, spawnServer } from '../../scripts/serving.js';

/** For each server's operators. The model is small, and HTTP and the load need cores too. */
const THREADS = '1';

export interface Contender {
  readonly port: number;
  /** Where it serves gRPC, and the model's name there. */
  readonly grpc?: { readonly port: number; readonly model: string };
  /** The HTTP request for one row, as JSON. */
  request(row: number[]): Buffer;
  /** The scores in the body of an answer. */
  scores(body: Buffer): number[];
  stop(): Promise<unknown>;
}

function openInference(model: string): Pick<Contender, 'request' | 'scores'> {
  return {
    request: (data) =>
      httpPost(
        `/v2/models/${model}/infer`,
        JSON.stringify({ inputs: [{ name: 'INPUT__0', datatype: 'FP32', shape: [1, data.length], data }] }),
      ),
    scores: (body) => JSON.parse(body.toString()).outputs[0].data,
  };
}

export async function startOurs(file: string): Promise<Contender> {
  const { url, grpcAddress, stop } = await spawnServer([
    file,
    '--grpc-port',
    '0',
    '--device',
    'cpu',
    '--max-batch-size',
    '64',
    '--threads',
    THREADS,
  ]);
  const model = parse(file).name;
  const grpc = { port: Number(grpcAddress?.split(':').at(-1)), model };
  return { port: Number(new URL(url).port), grpc, stop, ...openInference(model) };
}

export async function startBentoml(file: string): Promise<Contender> {
  const [port] = (await freePorts(1)) as [number];
  const args = ['serve', 'bentoml_service:Mlp', '--working-dir', __dirname, '--host', '127.0.0.1', '--port', `${port}`];
  const stop = await startPython('bentoml', `http://127.0.0.1:${port}/readyz`, (home) => ({
    args: [...args, '--do-not-track'],
    env: {
      BENTOML_HOME: home,
      BENTOML_DO_NOT_TRACK: 'True',
      BENCH_MODEL: file,
      BENCH_WORKERS: '2',
      BENCH_THREADS: THREADS,
    },
  }));
  return {
    port,
    stop,
    request: (row) => httpPost('/predict', JSON.stringify({ x: [row] })),
    scores: (body) => JSON.parse(body.toString())[0],
  };
}

export async function startMlserver(file: string): Promise<Contender> {
  const [port, grpc_port, metrics_port] = (await freePorts(3)) as [number, number, number];
  const stop = await startPython('mlserver', `http://127.0.0.1:${port}/v2/models/mlp/ready`, (home) => {
    // Without debug there is no access log. Its worker processes die at start with these versions, so it runs in one.
    const server = {
      host: '127.0.0.1',
      http_port: port,
      grpc_port,
      metrics_port,
      debug: false,
      parallel_workers: 0,
    };
    const model = {
      name: 'mlp',
      implementation: 'mlserver_runtime.Mlp',
      max_batch_size: 64,
      max_batch_time: 0.002,
    };
    writeFileSync(join(home, 'settings.json'), JSON.stringify(server));
    writeFileSync(join(home, 'model-settings.json'), JSON.stringify(model));
    return { args: ['start', home], env: { PYTHONPATH: __dirname, BENCH_MODEL: file, BENCH_THREADS: THREADS } };
  });
  return { port, grpc: { port: grpc_port, model: 'mlp' }, stop, ...openInference('mlp') };
}

/** Runs the command of the environment with the same name in a scratch folder. Resolves to the function that stops it. */
async function startPython(
  name: string,
  readyUrl: string,
  prepare: (home: string) => { args: string[]; env: Record<string, string> },
): Promise<() => Promise<void>> {
  const command = join(dirname(python(name)), name);
  const home = mkdtempSync(join(tmpdir(), 'libtorch-node-bench-'));
  const { args, env } = prepare(home);
  const child = spawn(command, args, { cwd: home, env: { ...process.env, ...env } });
  const exited = once(child, 'exit');
  let log = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk) => {
      log = (log + chunk).slice(-4000);
    });
  }
  const stop = async () => {
    child.kill();
    await exited;
    rmSync(home, { recursive: true, force: true });
  };
  for (const end = Date.now() + 180_000; child.exitCode === null && Date.now() < end; await sleep(250)) {
    if ((await fetch(readyUrl).catch(() => undefined))?.ok) return stop;
  }
  await stop();
  throw new Error(`${name} did not become ready:\n${log}`);
}
