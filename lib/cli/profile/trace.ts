// Timed calls in Chrome's Trace Event format, as spans of operators inside spans of their modules.
import type { ProfiledSite, TimedCall } from '../../bridge/descriptions.js';
import { enclosingModules } from './summary.js';

interface Span {
  name: string;
  cat: 'call' | 'module' | 'operator' | 'LibTorch';
  /** Nanoseconds, in whole numbers so that a span ends exactly where its last part does. */
  start: number;
  end: number;
  args?: object;
}

export function traceOf(descriptions: readonly TimedCall[], timings: readonly TimedCall[], method: string): object {
  const spans: Span[] = [];
  let now = 0;
  for (const [request, { events }] of timings.entries()) {
    const open: Span[] = [{ name: `${method}, request ${request + 1}`, cat: 'call', start: now, end: now }];
    spans.push(...open);
    const { sites } = descriptions[request] as TimedCall;
    for (let at = 0; at < events.length; at += 2) {
      const { name, module, place, usedLibTorch } = sites[events[at] as number] as ProfiledSite;
      const [start, end] = [now, now + Math.max(events[at + 1] as number, 1)];
      const path = enclosingModules(module);
      for (const [depth, each] of path.entries()) {
        if (open[depth + 1]?.name === each) continue;
        open.splice(depth + 1, Infinity, { name: each, cat: 'module', start, end });
        spans.push(open[depth + 1] as Span);
      }
      open.length = path.length + 1;
      for (const span of open) span.end = end;
      spans.push({ name, cat: usedLibTorch ? 'LibTorch' : 'operator', start, end, args: { module, source: place } });
      now = end;
    }
  }
  const traceEvents = spans.map(({ start, end, ...span }) => ({
    ...span,
    ph: 'X',
    pid: 1,
    tid: 1,
    ts: start / 1000,
    dur: (end - start) / 1000,
  }));
  return { displayTimeUnit: 'ms', traceEvents };
}
