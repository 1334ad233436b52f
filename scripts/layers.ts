// The architecture as a rule. docs/architecture.md says what each folder is for.
import { dirname, join, normalize } from 'node:path/posix';

/** Lowest first. A file may use those of its own folder and of folders before it, as long as no circle forms. */
export const LAYERS = [
  ...under(
    'native/engine',
    'base weights threads devices ir state kernels/vector kernels/base kernels/elementwise kernels/operators kernels/gemm kernels/convolution kernels wire passes/matching passes',
  ),
  'native/ops',
  ...under(
    'native/engine',
    'lockstep/values lockstep/rules lockstep program formats/archive formats/replay formats/planned formats/graph formats/torchscript formats/exported formats/aoti formats sampling model',
  ),
  ...['native/bridge', 'native/preload', 'native'],
  ...under('lib', 'support formats/archive runtime install'),
  ...under('lib/values', 'schema tensor tree input check'),
  'lib/bridge',
  ...under('lib/batching', 'settings intake schedule join .'),
  ...under('lib/formats', 'common manifest pytree operators torchscript exported aoti/source aoti .'),
  ...under(
    'lib',
    'ops model/core model/sequence model typed tokenizer generate/schema generate tasks/common tasks/text tasks/pictures tasks/sound tasks examples .',
  ),
  ...under(
    'lib/serve',
    'protocol settings binding config backends backends/torch backends/javascript repository core openai http grpc .',
  ),
  'lib/cli',
];

function under(parent: string, children: string): string[] {
  return children.split(' ').map((child) => join(parent, child));
}

/** The command line's folders are one layer. Any other folder must be listed. */
const layerOf = (file: string): number => LAYERS.indexOf(file.startsWith('lib/cli/') ? 'lib/cli' : dirname(file));

/** The project's own files that a source file imports or includes, types too. */
function dependenciesOf(file: string, source: string): string[] {
  const named = (pattern: RegExp) => Array.from(source.matchAll(pattern), ([, path = '']) => path);
  if (file.startsWith('native/')) return named(/^#include "(.*)"/gm).map((path) => join('native', path));
  const relative = named(/(?:from |import |import\(|require\()'(\.[^']*)'/g);
  return relative.map((path) => normalize(join(dirname(file), path)).replace(/js$/, 'ts'));
}

function findCircle(graph: ReadonlyMap<string, readonly string[]>): string[] | undefined {
  const cleared = new Set<string>();
  const search = (trail: string[], file: string): string[] | undefined => {
    if (trail.includes(file)) return [...trail.slice(trail.indexOf(file)), file];
    if (cleared.has(file)) return undefined;
    for (const next of graph.get(file) ?? []) {
      const circle = search([...trail, file], next);
      if (circle) return circle;
    }
    cleared.add(file);
    return undefined;
  };
  return [...graph.keys()].reduce<string[] | undefined>((found, file) => found ?? search([], file), undefined);
}

/** `sources` holds the text of every TypeScript file in lib/ and every C++ file in native/, by path. */
export function findLayerProblems(sources: ReadonlyMap<string, string>): string[] {
  const graph = new Map([...sources].map(([file, source]) => [file, dependenciesOf(file, source)]));
  const problems: string[] = [];
  for (const [file, dependencies] of graph) {
    if (layerOf(file) < 0) problems.push(`${file} is in no layer. Add its folder to scripts/layers.ts.`);
    const higher = dependencies.filter((each) => layerOf(file) >= 0 && layerOf(each) > layerOf(file));
    problems.push(...higher.map((each) => `${file} uses ${each}, which is in a higher layer.`));
    const knowsNode = /^#include <(napi|node_api)\.h>/m.test(sources.get(file) ?? '');
    if (knowsNode && layerOf(file) < LAYERS.indexOf('native/bridge'))
      problems.push(`${file} must not include Node-API.`);
  }
  const circle = findCircle(graph);
  return circle ? [...problems, `These form a circle: ${circle.join(' -> ')}`] : problems;
}
