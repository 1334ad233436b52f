// Reads the public types out of a compiled package, in a form that does not depend on which file holds what.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const ENTRY_POINTS = {
  '.': 'index.d.ts',
  './generate': 'generate/index.d.ts',
  './serve': 'serve/index.d.ts',
  './typed': 'typed/index.d.ts',
};
const DECLARATION = /^(export )?(?:declare )?(?:abstract )?(?:class|interface|type|function|const) (\w+)/;
const LIST = /^(import|export) (?:type )?\{(.*)\}(?: from '(.*)')?;$/;

function readModule(file: string) {
  const module = { declared: new Map(), sources: new Map(), exported: new Set<string>() };
  const text = readFileSync(file, 'utf8').replace(/^ *(\/\*\*[\s\S]*?\*\/|\/\/.*)\n/gm, '');
  // The compiler indents every line of a statement but its first and its closing one.
  for (const statement of text.trim().split(/\n(?=[a-z])/)) {
    const [, isExported, name] = DECLARATION.exec(statement) ?? [];
    if (name)
      module.declared.set(name, [
        ...(module.declared.get(name) ?? []),
        statement.replace(/^(export )?(declare )?/, ''),
      ]);
    if (isExported) module.exported.add(name);
    const [, verb, names = '', source] = LIST.exec(statement) ?? [];
    for (const each of names.match(/\w+(?= *(,|$))/g) ?? []) {
      if (verb === 'export') module.exported.add(each);
      if (source?.startsWith('.')) module.sources.set(each, join(dirname(file), source.replace(/\.js$/, '.d.ts')));
    }
  }
  return module;
}

/** The names that each entry point exports, then every declaration that those lead to, each as a paragraph. */
export function publicDeclarations(dist: string): string {
  const found = new Set<string>();
  const follow = (file: string, name: string) => {
    const { declared, sources } = readModule(file);
    if (sources.has(name)) return follow(sources.get(name), name);
    const text = declared
      .get(name)
      ?.join('\n')
      .replace(/^\}\n(?=class )/m, '}\n\n');
    if (!text || found.has(text)) return;
    found.add(text);
    for (const word of new Set<string>(text.match(/\b[A-Z]\w*/g))) follow(file, word);
  };
  const lists = Object.entries(ENTRY_POINTS).map(([entry, file]) => {
    const names = [...readModule(join(dist, file)).exported].sort();
    for (const name of names) follow(join(dist, file), name);
    return [`exports of ${entry}`, ...names.map((name) => `    ${name}`)].join('\n');
  });
  return `${[...lists, ...[...found].sort()].join('\n\n')}\n`;
}
