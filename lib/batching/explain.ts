import type { LockstepReport } from '../bridge/descriptions.js';
import { getOrInsert } from '../support/objects.js';
import { plural } from '../support/text.js';

/** In the order of Way in native/engine/lockstep/tally.h. */
const WAYS = [
  'shared',
  'the request had no company there: it took a branch of its own, or was large enough to run by itself',
  'no way to share this use of it is known',
  "the requests' shapes or plain arguments differ",
  'copying such large tensors together would cost more than it saves',
  'it draws random numbers, which each request gets for itself',
  'the model looks at how this tensor lies in memory, or hands it to code that cannot be seen',
  'it raised for one of the requests',
];

const MAX_LINES = 24;

type Site = LockstepReport['sites'][number];

/** A line for each operator and reason, with layers first and then the most frequent. */
function describeSites(sites: readonly Site[], isWanted: (way: number) => boolean): string[] {
  const kinds = new Map<string, { readonly way: number; readonly first: Site; places: number; runs: number }>();
  for (const site of sites) {
    for (const [way, runs] of site.counts.entries()) {
      if (runs === 0 || !isWanted(way)) continue;
      const kind = getOrInsert(kinds, `${way} ${site.name}`, () => ({ way, first: site, places: 0, runs: 0 }));
      kind.places++;
      kind.runs += runs;
    }
  }
  const lines = [...kinds.values()]
    .sort((a, b) => Number(b.first.isLayer) - Number(a.first.isLayer) || b.runs - a.runs)
    .map(({ way, first: { name, place }, places }) => {
      const where = [place && ` at ${place}`, places > 1 ? ` (${plural(places, 'place')})` : ''].join('');
      return `  ${name}${where}${way > 0 ? `: ${WAYS[way]}` : ''}`;
    });
  return lines.length > MAX_LINES ? [...lines.slice(0, MAX_LINES), `  and ${lines.length - MAX_LINES} more`] : lines;
}

function describeShare(sites: readonly Site[], what: string): string[] {
  const runs = (count: (site: Site) => number) => sites.reduce((sum, site) => sum + count(site), 0);
  const all = runs(({ counts }) => counts.reduce((sum, count) => sum + count));
  return all === 0 ? [] : [`${what}: ${runs(({ counts }) => counts[0] ?? 0)} of ${all} runs were shared.`];
}

/** Describes what lockstep has done, counting only from the report `before` if one is given. */
export function explainLockstep(report: LockstepReport, before?: LockstepReport): string[] {
  if (report.obstacle) return [`Its requests run one by one, because it ${report.obstacle}.`];
  const earlier = before?.sites.length === report.sites.length ? before : undefined;
  const sites = report.sites.map((site, index) => ({
    ...site,
    counts: site.counts.map((count, way) => count - (earlier?.sites[index]?.counts[way] ?? 0)),
  }));
  const layers = sites.filter(({ isLayer }) => isLayer);
  const others = sites.filter(({ isLayer }) => !isLayer);
  const apart = describeSites(sites, (way) => way > 0);
  const sideBySide = report.sideBySide - (earlier?.sideBySide ?? 0);
  const lines = [
    ...describeShare(layers, 'Layers'),
    ...describeSites(layers, (way) => way === 0),
    ...describeShare(others, 'Other operators'),
    ...(apart.length > 0 ? ['Ran apart:', ...apart] : []),
  ];
  if (sideBySide > 0)
    lines.push(`${plural(sideBySide, 'request')} ran in bands side by side, with a core for each band.`);
  return lines.length > 0 ? ['Requests that wait together run in lockstep.', ...lines] : [];
}
