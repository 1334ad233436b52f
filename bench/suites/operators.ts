// A chain of five operators on 16 MB, and one on four elements, beside the same in Python.
import { execFileSync } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { ops, type Tensor } from '../../dist/index.js';
import { python } from '../../scripts/python.js';
import { duration, median, printTable, times } from '../support/report.js';

const CASES = [
  {
    title: 'mul, add, tanh, softmax, sub on 16 MB',
    size: 2048,
    calls: 60,
    ours: (x: Tensor) => x.mul(2).add(1).tanh().softmax(-1).sub(x),
    theirs: 'x.mul(2).add(1).tanh().softmax(-1).sub(x)',
  },
  { title: 'argmax of 4 elements', size: 2, calls: 20_000, ours: (x: Tensor) => x.argmax(), theirs: 'x.argmax()' },
];

const PYTHON = `
import sys, time, torch
size, calls, threads = map(int, sys.argv[2:])
torch.set_num_threads(threads)
x, call = torch.randn(size, size), eval("lambda x: " + sys.argv[1])
with torch.inference_mode():
    for _ in range(2):
        start = time.perf_counter()
        for _ in range(calls):
            call(x)
print((time.perf_counter() - start) * 1000 / calls)`;

// Means, since the collector's pauses are part of the cost.
const rows = CASES.map(({ title, size, calls, ours, theirs }) => {
  const x = ops.randn([size, size]);
  const rounds = Array.from({ length: 5 }, () => {
    const start = performance.now();
    for (let call = 0; call < calls; call++) ours(x);
    const own = (performance.now() - start) / calls;
    const args = ['-W', 'ignore', '-c', PYTHON, theirs, ...[size, calls, availableParallelism()].map(String)];
    return [own, Number(execFileSync(python('cpu'), args, { encoding: 'utf8' }))];
  });
  const [own, other] = [0, 1].map((side) => median(rounds.map((round) => round[side] ?? NaN))) as [number, number];
  return [title, duration(own), duration(other), times(own / other)];
});
printTable(['Mean', 'Ours', 'Python', "Of Python's time"], rows);
