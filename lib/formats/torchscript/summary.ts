import { withBytes } from '../archive/bytes.js';
import { ZipArchive } from '../archive/zip.js';
import type { ArchiveSummary } from '../common/contract.js';

const QUALIFIER = /__torch__\.(\w+\.)*/g;

/** data.pkl starts with the top module's qualified name, which also gives the path of its source code. */
function methodsOfTopModule(read: (name: string) => string): ArchiveSummary['methods'] {
  const [, module = '', className] = /c(__torch__[^\n]*)\n([^\n]+)\n/.exec(read('data.pkl')) ?? [];
  const classes = read(`code/${module.replaceAll('.', '/')}.py`).split(/^(?=\S)/m);
  const source = classes.find((each) => each.startsWith(`class ${className}(`)) ?? '';
  return [...source.matchAll(/^ {2}def ([^(]+)\(self[^,)]*,?\s*(.*?):$/gms)].map(([, name = '', rest = '']) => ({
    name,
    signature: `${name}(${rest.replace(/\n\s*/g, ' ').replace(QUALIFIER, '')}`,
  }));
}

/** Stored source calls `aten::add` as `torch.add(`, and `acme::blend` as `ops.acme.blend(`. */
function operatorsIn(source: string): string[] {
  const calls = source.replace(/"(?:[^"\\\n]|\\.)*"/g, '""').matchAll(/(?<![\w.])(?:torch|ops\.(\w+))\.(\w+)\(/g);
  return [...calls].map(([, space = 'aten', name]) => `${space}::${name}`);
}

/** Describes a TorchScript file from its records alone, for a model that LibTorch cannot load. */
export function summariseArchive(file: string): ArchiveSummary {
  return withBytes(file, (bytes) => {
    const zip = new ZipArchive(bytes);
    const fullNames = new Map(zip.names.map((name) => [name.slice(name.indexOf('/') + 1), name]));
    const read = (name: string) => zip.read(fullNames.get(name) ?? name);
    const matching = (pattern: RegExp) => [...fullNames.keys()].filter((name) => pattern.test(name));
    const operators = matching(/^code\/.*\.py$/).flatMap((name) => operatorsIn(read(name).toString()));
    const extraFiles = matching(/^extra\/./).map((name) => [name.slice('extra/'.length), read(name).length]);
    return {
      methods: methodsOfTopModule((name) => read(name).toString()),
      operators: [...new Set(operators)].sort(),
      extraFiles: Object.fromEntries(extraFiles),
    };
  });
}
