import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { LoadOptions } from '../../dist/index.js';
import { root } from './files.js';
import { median } from './report.js';

/** What is needed here of a workload. Its side reads the rest. */
interface Workload {
  readonly inputs: unknown;
  /** For a Python side, the model in place of the one in its settings. */
  readonly file?: string;
  readonly sustainedSeconds?: number;
  /** Its answer is not compared with the other sides'. */
  readonly mayDiffer?: boolean;
}

/** What a side answers to `{ workload, seconds }`. */
export interface Turn {
  /** The median for one caller; for several, the time over the number of calls. */
  milliseconds: number;
  /** The first elements of the result. */
  sample: number[];
}

export interface SideSettings {
  file: string;
  threads: number;
  device?: string;
  /** For our side, which otherwise chooses its own thread count. */
  fixesThreads?: boolean;
  options?: LoadOptions;
  /** For Python's: what runs the file, where that is not `torch.jit` as it stands. */
  runtime?: 'frozen' | 'openvino';
}

// A stopped process would never notice that its input has closed.
const children: ChildProcess[] = [];
process.on('exit', () => {
  for (const child of children) child.kill('SIGKILL');
});

/** A runtime with one model, in a process that is stopped between its turns, so its spinning threads steal nothing. */
export class Side {
  readonly #child: ChildProcess;
  readonly #answers: AsyncIterator<string>;

  constructor(command: string, args: string[]) {
    const child = spawn(command, args, { cwd: root, stdio: ['pipe', 'pipe', 'inherit'] });
    children.push(child);
    this.#child = child;
    this.#answers = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  }

  static node(runtime: 'product' | 'onnxruntime', settings: SideSettings): Side {
    const script = join(root, 'bench', 'sides', `${runtime}.ts`);
    return new Side(process.execPath, [...process.execArgv, script, JSON.stringify(settings)]);
  }

  static python(interpreter: string, settings: SideSettings): Side {
    return new Side(interpreter, [
      '-W',
      'ignore',
      join(root, 'bench', 'sides', 'torch_jit.py'),
      JSON.stringify(settings),
    ]);
  }

  async turn<Given extends Workload>(workload: Given, seconds: number): Promise<Turn> {
    this.#child.kill('SIGCONT');
    this.#child.stdin?.write(`${JSON.stringify({ workload, seconds })}\n`);
    const { value, done } = await this.#answers.next();
    if (done) throw new Error(`${this.#child.spawnargs.join(' ')} ended early`);
    this.#child.kill('SIGSTOP');
    return JSON.parse(value);
  }

  close(): void {
    this.#child.kill('SIGKILL');
  }
}

/** Lets the sides take turns, and returns each one's median time. Their answers to the same inputs must agree. */
export async function compare<Given extends Workload>(
  entrants: readonly (readonly [Side, Given])[],
  tolerance = 1e-3,
  rounds = 9,
): Promise<number[]> {
  const expected = new Map<string, number[]>();
  for (const [side, workload] of entrants) {
    const { sample } = await side.turn(workload, 0.5);
    if (workload.mayDiffer) continue;
    const key = JSON.stringify(workload.inputs);
    const reference = expected.get(key) ?? sample;
    expected.set(key, reference);
    if (!reference.every((value, index) => Math.abs(value - (sample[index] ?? NaN)) <= tolerance)) {
      throw new Error(`The sides disagree: ${reference} against ${sample}`);
    }
  }
  const timings = entrants.map((): number[] => []);
  for (let round = 0; round < Number(process.env.BENCH_ROUNDS ?? rounds); round++) {
    for (const [index, [side, workload]] of entrants.entries()) {
      timings[index]?.push((await side.turn(workload, workload.sustainedSeconds ?? 0.25)).milliseconds);
    }
  }
  return timings.map(median);
}

/**
 * Runs a script of bench/sides once for each list of arguments, in turns, each time in a new process. The script prints
 * a line of figures, and this gives their medians.
 */
export function compareProcesses(script: string, entrants: readonly (readonly string[])[], rounds: number): number[][] {
  const figuresOf = (args: readonly string[]) =>
    execFileSync(process.execPath, [...process.execArgv, join(root, 'bench', 'sides', script), ...args], {
      encoding: 'utf8',
    })
      .split(' ')
      .map(Number);
  const runs = Array.from({ length: rounds > 1 ? Number(process.env.BENCH_ROUNDS ?? rounds) : 1 }, () =>
    entrants.map(figuresOf),
  );
  return entrants.map((_, side) =>
    (runs[0]?.[side] ?? []).map((_, figure) => median(runs.map((run) => run[side]?.[figure] ?? NaN))),
  );
}
