// Adds up timed calls by module and by operator.
import type { TimedCall } from '../../bridge/descriptions.js';
import { getOrInsert } from '../../support/objects.js';
import { plural } from '../../support/text.js';
import { table } from '../output.js';

/** Each figure is for one call, as the mean of the requests. */
interface Row {
  name: string;
  ms: number;
  runs: number;
}

interface ModuleRow extends Row {
  /** Without the modules inside it. */
  ownMs: number;
}

interface OperatorRow extends Row {
  module: string;
  place: string;
}

export interface Summary {
  totalMs: number;
  /** These lists are sorted, the slowest first. */
  modules: ModuleRow[];
  operators: Row[];
  /** The operators that LibTorch computed, by the place where each is used. */
  byLibTorch: OperatorRow[];
}

/** `a.b.c` lies in `a` and in `a.b`. */
export const enclosingModules = (module: string): string[] =>
  module === '' ? [] : module.split('.').map((_, index, names) => names.slice(0, index + 1).join('.'));

const sorted = <T extends Row>(rows: Map<string, T>) => [...rows.values()].sort((a, b) => b.ms - a.ms);

/** Each request has a call that describes its sites, and one that was timed. */
export function summarise(descriptions: readonly TimedCall[], timings: readonly TimedCall[]): Summary {
  const [modules, operators, byLibTorch] = [
    new Map<string, ModuleRow>(),
    new Map<string, Row>(),
    new Map<string, OperatorRow>(),
  ];
  let totalMs = 0;
  for (const [request, { microseconds, runs }] of timings.entries()) {
    for (const [index, { name, module, place, usedLibTorch }] of (descriptions[request] as TimedCall).sites.entries()) {
      const ms = (microseconds[index] as number) / 1000 / timings.length;
      const count = (runs[index] as number) / timings.length;
      if (count === 0) continue;
      const add = (row: Row) => Object.assign(row, { ms: row.ms + ms, runs: row.runs + count });
      totalMs += ms;
      add(getOrInsert(operators, name, () => ({ name, ms: 0, runs: 0 })));
      if (usedLibTorch)
        add(getOrInsert(byLibTorch, `${name} ${module} ${place}`, () => ({ name, module, place, ms: 0, runs: 0 })));
      for (const each of module === '' ? [''] : enclosingModules(module)) {
        const row = getOrInsert(modules, each, () => ({ name: each, ms: 0, ownMs: 0, runs: 0 }));
        add(row);
        if (each === module) row.ownMs += ms;
      }
    }
  }
  return { totalMs, modules: sorted(modules), operators: sorted(operators), byLibTorch: sorted(byLibTorch) };
}

const milliseconds = (ms: number) => (ms >= 100 ? ms.toFixed(0) : ms.toPrecision(3));
const moduleName = (name: string) => name || '(the top module itself)';

export function describeProfile(
  profile: Summary & { requests: number; device: string; callMs: number; batching: string },
  top: number,
): string {
  const { totalMs, requests, device, callMs } = profile;
  function section<T extends Row>(title: string, rows: T[], head: string[], cells: (row: T) => string[]): string[] {
    const lines = rows
      .slice(0, top)
      .map((row) => [milliseconds(row.ms), `${((100 * row.ms) / totalMs).toFixed(1)}%`, ...cells(row)]);
    const rest = rows.length > top ? [`and ${rows.length - top} more`] : [];
    const body = rows.length > 0 ? [...table([['ms', 'share', ...head], ...lines]), ...rest] : ['none'];
    return ['', title, ...body.map((line) => `  ${line}`)];
  }
  const runs = (row: Row) => String(Number(row.runs.toFixed(1)));
  // A module that holds nothing but one other adds nothing to that one's row.
  const isWrapper = ({ name, runs: count }: Row) =>
    profile.modules.some((inner) => inner.runs === count && inner.name.startsWith(`${name}.`));
  const modules = profile.modules.filter((row, index) => index >= 16 * top || !isWrapper(row));
  const title = device === 'cpu' ? 'Fell back to LibTorch' : "On LibTorch's kernels, as nearly all are on a GPU";
  return [
    `A call takes ${milliseconds(callMs)} ms on ${device}, as the mean of ${plural(requests, 'request')}. ` +
      `Timed one by one, its operators take ${milliseconds(totalMs)} ms.`,
    ...section('By module', modules, ['own ms', 'module'], (row) => [milliseconds(row.ownMs), moduleName(row.name)]),
    ...section('By operator', profile.operators, ['runs', 'operator'], (row) => [runs(row), row.name]),
    ...section(title, profile.byLibTorch, ['runs', 'operator', 'module', 'source'], (row) => [
      runs(row),
      row.name,
      moduleName(row.module),
      row.place,
    ]),
    '',
    'In a batch',
    ...profile.batching.split('\n').map((line) => `  ${line}`),
  ].join('\n');
}
