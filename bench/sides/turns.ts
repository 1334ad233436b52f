import { createInterface } from 'node:readline';
import { median } from '../support/report.js';
import type { SideSettings, Turn } from '../support/side.js';
import type { Workload } from '../support/workloads.js';

export const settings: SideSettings = JSON.parse(process.argv[2] ?? '{}');

export interface Prepared {
  call(): unknown;
  /** The data of a result's first tensor. */
  elements(result: unknown): ArrayLike<unknown>;
}

async function measure(
  { call }: Prepared,
  { sync, callers = 1, sustainedSeconds }: Workload,
  seconds: number,
): Promise<number> {
  const start = performance.now();
  const end = start + seconds * 1000;
  const timings: number[] = [];
  const caller = async () => {
    for (let before = performance.now(), after = before; after < end; before = after) {
      if (sync) call();
      else await call();
      after = performance.now();
      timings.push(after - before);
    }
  };
  await Promise.all(Array.from({ length: callers }, caller));
  return callers === 1 && !sustainedSeconds ? median(timings) : (performance.now() - start) / timings.length;
}

/** Answers each line of standard input with one turn's timing. */
export async function takeTurns(prepare: (workload: Workload) => Prepared): Promise<void> {
  const known = new Map<string, Prepared>();
  for await (const line of createInterface({ input: process.stdin })) {
    const { workload, seconds } = JSON.parse(line) as { workload: Workload; seconds: number };
    const prepared = known.get(JSON.stringify(workload)) ?? prepare(workload);
    known.set(JSON.stringify(workload), prepared);
    const elements = prepared.elements(await prepared.call());
    const sample = Array.from({ length: 4 }, (_, index) => Number(elements[index]));
    const turn: Turn = { milliseconds: await measure(prepared, workload, seconds), sample };
    console.log(JSON.stringify(turn));
  }
}
