// The part of Python's packaging rules that PyTorch's and NVIDIA's wheels use.

export interface Requirement {
  name: string;
  /** Comma-separated clauses, as in `>=13.0,<14`. */
  specifier: string;
  extras?: string[];
}

function normalName(name: string): string {
  return name.toLowerCase().replace(/[-_.]+/g, '-');
}

/** Compares two versions by their numbers, and ignores anything after a `+`. */
export function compareVersions(left: string, right: string): number {
  const [a = [], b = []] = [left, right].map((version) => version.replace(/\+.*/, '').split('.').map(Number));
  for (let i = 0; i < Math.max(a.length, b.length); i++) {
    const difference = (a[i] ?? 0) - (b[i] ?? 0);
    if (difference !== 0) return difference;
  }
  return 0;
}

function isVersion(version: string, wanted: string): boolean {
  if (wanted.endsWith('.*')) return `${version.replace(/\+.*/, '')}.`.startsWith(wanted.slice(0, -1));
  const build = wanted.split('+')[1];
  return compareVersions(version, wanted) === 0 && (build === undefined || build === version.split('+')[1]);
}

const COMPARISONS: Record<string, (version: string, wanted: string) => boolean> = {
  '==': isVersion,
  '!=': (version, wanted) => !isVersion(version, wanted),
  '>=': (version, wanted) => compareVersions(version, wanted) >= 0,
  '<=': (version, wanted) => compareVersions(version, wanted) <= 0,
  '>': (version, wanted) => compareVersions(version, wanted) > 0,
  '<': (version, wanted) => compareVersions(version, wanted) < 0,
  '~=': (version, wanted) => compareVersions(version, wanted) >= 0 && isVersion(version, wanted.replace(/\d+$/, '*')),
};

function satisfies(version: string, specifier: string): boolean {
  return [...specifier.matchAll(/([=!~<>]+)([^,]+)/g)].every(([, operator = '', wanted = '']) =>
    COMPARISONS[operator]?.(version, wanted),
  );
}

const isWindows = process.platform === 'win32';
const armName = process.platform === 'linux' ? 'aarch64' : 'arm64';
const machine = { x64: isWindows ? 'amd64' : 'x86_64', arm64: armName }[process.arch as string] ?? process.arch;
const system = isWindows ? 'windows' : process.platform;
const wheelSystem = { darwin: 'macosx', win32: 'win' }[process.platform as string] ?? '(many)?linux';
const PLATFORM_TAG = new RegExp(`^(any$|${wheelSystem}.*_${machine}$)`);

/** The newest of these files that is a wheel of the requirement for this machine. Its Python version is irrelevant. */
export function pickWheel(fileNames: string[], { name, specifier }: Requirement): string | undefined {
  const fitting = fileNames.flatMap((file) => {
    const [, project = '', version = '', platform = ''] =
      /^([^-]+)-([\d.]+(?:\+[^-]+)?)-.+-(.+)\.whl$/.exec(file) ?? [];
    return normalName(project) === name && PLATFORM_TAG.test(platform) && satisfies(version, specifier)
      ? [{ file, version }]
      : [];
  });
  return fitting.sort((a, b) => compareVersions(b.version, a.version))[0]?.file;
}

/** Evaluates an environment marker (PEP 508). Clauses about Python's version count as true, since no Python runs. */
function markerHolds(marker: string, extras: string[]): boolean {
  const facts = new Map([
    ['extra', extras],
    ['sys_platform', [process.platform]],
    ['platform_system', [system]],
    ['platform_machine', [machine]],
  ]);
  let text = marker.replace(/(\w+)\s*([=!~<>]+)\s*['"]([^'"]*)['"]/g, (_, name, operator, value: string) =>
    String((facts.get(name)?.includes(value.toLowerCase()) ?? operator !== '!=') === (operator !== '!=')),
  );
  const evaluate = (flat: string) => flat.split(/\bor\b/).some((conjunction) => !conjunction.includes('false'));
  const innermost = /\(([^()]*)\)/;
  while (innermost.test(text)) text = text.replace(innermost, (_, flat) => ` ${evaluate(flat)} `);
  return evaluate(text);
}

/** What a wheel's METADATA requires on this machine. */
export function requirementsIn(metadata: string, extras: string[] = []): Requirement[] {
  const lines = metadata.matchAll(/^Requires-Dist: *([\w.-]+) *(?:\[(.*?)\])?([^;\r\n]*)(?:;(.*))?$/gm);
  return [...lines]
    .filter((line) => markerHolds(line[4] ?? '', extras))
    .map(([, name = '', ownExtras, specifier = '']) => ({
      name: normalName(name),
      specifier: specifier.replace(/[\s()]/g, ''),
      extras: ownExtras?.split(',').map((extra) => extra.trim()) ?? [],
    }));
}
