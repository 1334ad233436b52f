import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { resolve } from 'node:path';
import { createInterface } from 'node:readline';

const CLI = resolve(__dirname, '..', 'dist', 'cli', 'main.js');

export interface RunningServer {
  readonly child: ChildProcess;
  readonly url: string;
  /** Where it was given `--grpc-port`. */
  readonly grpcAddress: string | undefined;
  /** What it has written to stderr so far. */
  log(): string;
  /** Sends SIGTERM, and resolves to the exit code. */
  stop(): Promise<number | null>;
}

/** Runs `libtorch-node serve` on the loopback, on a free port unless `args` name one, and waits until it is ready. */
export async function spawnServer(args: string[], env: NodeJS.ProcessEnv = {}): Promise<RunningServer> {
  const child = spawn(process.execPath, [CLI, 'serve', '--port', '0', ...args], { env: { ...process.env, ...env } });
  const closed = once(child, 'close');
  let log = '';
  child.stderr.on('data', (chunk) => {
    log += chunk;
  });
  let grpcAddress: string | undefined;
  for await (const line of createInterface(child.stdout)) {
    grpcAddress ??= /^Serving gRPC on (\S+)$/.exec(line)?.[1];
    const url = /^Serving on (\S+)$/.exec(line)?.[1];
    if (!url) continue;
    child.stdout.resume();
    const stop = async () => {
      child.kill();
      return (await closed)[0];
    };
    return { child, url, grpcAddress, log: () => log, stop };
  }
  throw new Error(`The server exited with ${(await closed)[0]}: ${log}`);
}

export async function freePorts(count: number): Promise<number[]> {
  const probes = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(probes.map((probe) => once(probe, 'listening')));
  const ports = probes.map((probe) => (probe.address() as AddressInfo).port);
  await Promise.all(probes.map((probe) => once(probe.close(), 'close')));
  return ports;
}

export function httpPost(path: string, body: string | Buffer, headers: Record<string, string | number> = {}): Buffer {
  const all = {
    Host: '127.0.0.1',
    'Content-Type': 'application/json',
    'Content-Length': Buffer.byteLength(body),
    ...headers,
  };
  const lines = Object.entries(all).map(([name, value]) => `${name}: ${value}\r\n`);
  return Buffer.concat([Buffer.from(`POST ${path} HTTP/1.1\r\n${lines.join('')}\r\n`), Buffer.from(body)]);
}

export interface Answer {
  status: number;
  body: Buffer;
}

/**
 * A kept-alive connection to the loopback that sends ready-made requests, one at a time. Load comes from the machine
 * that the server runs on, and a full HTTP client would take more of it than the server does.
 */
async function openConnection(port: number): Promise<{ send(request: Buffer): Promise<Answer>; close(): void }> {
  const socket = connect({ port, host: '127.0.0.1', noDelay: true });
  await once(socket, 'connect');
  let waiting: { resolve(answer: Answer): void; reject(error: Error): void } | undefined;
  let received: Buffer | undefined;
  const fail = (error: unknown) =>
    waiting?.reject(error instanceof Error ? error : new Error('The server closed the connection.'));
  socket.on('error', fail).on('close', fail);
  socket.on('data', (chunk: Buffer) => {
    received = received ? Buffer.concat([received, chunk]) : chunk;
    const start = received.indexOf('\r\n\r\n') + 4;
    if (start < 4) return;
    const head = received.toString('latin1', 0, start);
    const length = /content-length: (\d+)/i.exec(head)?.[1];
    if (length === undefined) return fail(new Error(`An answer has no Content-Length: ${head}`));
    if (received.length < start + Number(length)) return;
    waiting?.resolve({ status: Number(head.slice(9, 12)), body: received.subarray(start) });
    received = undefined;
  });
  return {
    send: (request) =>
      new Promise((resolve, reject) => {
        waiting = { resolve, reject };
        socket.write(request, (error) => error && reject(error));
      }),
    close: () => socket.destroy(),
  };
}

export interface Load {
  port: number;
  connections: number;
  milliseconds: number;
}

export type Turn = (send: (request: Buffer) => Promise<Answer>) => Promise<void>;

/** Each connection calls `turn` again as soon as it has finished, until the time is up. Resolves to the seconds taken. */
export async function keepBusy({ port, connections, milliseconds }: Load, turn: Turn): Promise<number> {
  const opened = await Promise.all(Array.from({ length: connections }, () => openConnection(port)));
  const start = performance.now();
  try {
    await Promise.all(
      opened.map(async ({ send }) => {
        while (performance.now() - start < milliseconds) await turn(send);
      }),
    );
    return (performance.now() - start) / 1000;
  } finally {
    for (const { close } of opened) close();
  }
}
