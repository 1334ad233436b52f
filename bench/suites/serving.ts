// One MLP file behind this server, BentoML and MLServer: requests of one row, from the same load generator, as JSON
// and over gRPC.
import assert from 'node:assert/strict';
import { load, type Tensor } from '../../dist/index.js';
import { keepBusy } from '../../scripts/serving.js';
import { grpcRequest, grpcScores, keepBusyOverGrpc } from '../serving/grpc-load.js';
import { measureLiveness } from '../serving/liveness.js';
import { type Contender, startBentoml, startMlserver, startOurs } from '../serving/servers.js';
import { benchFile } from '../support/files.js';
import { duration, median, printTable, quantile, times } from '../support/report.js';

const FEATURES = 256;
const ROUNDS = 3;
const ROUND_MS = 2000;
const OURS = 'libtorch-node';
const STARTERS = { [OURS]: startOurs, BentoML: startBentoml, MLServer: startMlserver };

const rows = Array.from({ length: 64 }, (_, row) =>
  Array.from({ length: FEATURES }, (_, column) => Math.fround(Math.sin(row * FEATURES + column))),
);

/** A server over one protocol. */
type Side = Pick<Contender, 'port' | 'request' | 'scores'> & { readonly name: string; readonly load: typeof keepBusy };

const overHttp = ([name, server]: [string, Contender]): Side => ({ ...server, name, load: keepBusy });

function overGrpc([name, { grpc }]: [string, Contender]): Side[] {
  if (!grpc) return [];
  return [
    {
      name,
      port: grpc.port,
      request: (row) => grpcRequest(grpc.model, row),
      scores: grpcScores,
      load: keepBusyOverGrpc,
    },
  ];
}

/** Only answers count, and each must be a 200. The first to each row is compared with the model's own. */
async function measure(server: Side, connections: number, expected: number[][]) {
  const requests = rows.map(server.request);
  const latencies: number[] = [];
  let sent = 0;
  const seconds = await server.load({ port: server.port, connections, milliseconds: ROUND_MS }, async (send) => {
    const index = sent++;
    const start = performance.now();
    const { status, body } = await send(requests[index % rows.length] as Buffer);
    latencies.push(performance.now() - start);
    if (status !== 200) assert.fail(`Status ${status}: ${body}`);
    const wanted = expected[index];
    if (!wanted) return;
    const scores = server.scores(body);
    assert(
      wanted.every((score, at) => Math.abs(score - (scores[at] as number)) < 1e-4),
      `Wrong answer: ${body}`,
    );
  });
  return { perSecond: latencies.length / seconds, p50: median(latencies), p99: quantile(latencies, 0.99) };
}

async function compare(title: string, servers: Side[], connections: number, expected: number[][]): Promise<void> {
  const sides = servers.map((server) => ({
    name: server.name,
    server,
    rounds: [] as Awaited<ReturnType<typeof measure>>[],
  }));
  // The first round warms up.
  for (let round = 0; round <= ROUNDS; round++) {
    for (const side of sides) side.rounds.push(await measure(side.server, connections, expected));
  }
  const results = sides.map(({ name, rounds }) => {
    const of = (figure: 'perSecond' | 'p50' | 'p99') => median(rounds.slice(1).map((round) => round[figure]));
    return { name, perSecond: of('perSecond'), p50: of('p50'), p99: of('p99') };
  });
  const bestRival = Math.max(...results.filter(({ name }) => name !== OURS).map(({ perSecond }) => perSecond));
  printTable(
    [`${title}: ${connections}`, 'Requests/s', 'Against the better rival', 'p50', 'p99'],
    results.map(({ name, perSecond, p50, p99 }) => [
      name,
      perSecond.toFixed(0),
      times(perSecond / bestRival),
      duration(p50),
      duration(p99),
    ]),
  );
}

async function main(): Promise<void> {
  const file = benchFile('mlp.pt');
  const model = await load<unknown[], Tensor>(file, { device: 'cpu', optimize: false });
  const expected = (await model.forward(rows)).toArray<number[][]>();
  await model.dispose();

  const servers = new Map<string, Contender>();
  try {
    for (const [name, start] of Object.entries(STARTERS)) servers.set(name, await start(file));
    for (const connections of [1, 64])
      await compare('HTTP connections', [...servers].map(overHttp), connections, expected);
    for (const callers of [1, 64]) await compare('gRPC callers', [...servers].flatMap(overGrpc), callers, expected);
  } finally {
    await Promise.all(Array.from(servers.values(), (server) => server.stop()));
  }
  await measureLiveness();
}

void main();
