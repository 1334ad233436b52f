import { TorchError } from '../../support/errors.js';
import { MAX_DEPTH } from '../../support/limits.js';
import { formatPath, type Path, type PatternStep, parsePath } from './paths.js';
import type { SignatureDescription } from './signature.js';
import type { Type } from './types.js';

type Child = readonly [step: PatternStep, type: Type];

/** The types that a value of this type can have at run time. */
export function alternatives(type: Type): readonly Type[] {
  if (type.kind === 'optional' || type.kind === 'future') return alternatives(type.element);
  return type.kind === 'union' ? type.members.flatMap(alternatives) : [type];
}

function children(type: Type): Child[] {
  switch (type.kind) {
    case 'list':
      return [[null, type.element]];
    case 'dict':
      return [[null, type.value]];
    case 'tuple':
      return type.elements.map((element, index) => [index, element]);
    case 'namedtuple':
      return type.fields.map((field) => [field.name, field.type]);
    default:
      return [];
  }
}

function roots(signature: SignatureDescription): Child[] {
  return [...signature.parameters.map(({ name, type }): Child => [name, type]), ['result', signature.returns]];
}

function follow(from: readonly Child[], step: PatternStep): Type[] {
  return from
    .filter(([name]) => name === null || step === null || String(name) === String(step))
    .flatMap(([, type]) => alternatives(type));
}

/** The types that a pattern can reach in a signature. An empty list means that the pattern matches nothing. */
export function typesAt(signature: SignatureDescription, [first = null, ...rest]: readonly PatternStep[]): Type[] {
  if (rest.length > MAX_DEPTH) return [];
  return rest.reduce(
    (types: Type[], step) => {
      const indexes = step === null || /^\d+$/.test(String(step));
      return types.flatMap((type) => {
        if (type.kind === 'any') return [type];
        return type.kind === 'list' && !indexes ? [] : follow(children(type), step);
      });
    },
    follow(roots(signature), first),
  );
}

/** The declared type at a path, with any Optional. Within a Union, the first member that has the path decides. */
export function declaredTypeAt(signature: SignatureDescription, steps: readonly PatternStep[]): Type | undefined {
  const outer = steps.length > 1 ? typesAt(signature, steps.slice(0, -1)) : [];
  const inner = steps.length > 1 ? outer.flatMap(children) : roots(signature);
  return (
    inner.find(([name]) => name === null || String(name) === String(steps.at(-1)))?.[1] ??
    outer.find(({ kind }) => kind === 'any')
  );
}

/** The path of every leaf of a signature, with `*` for the items of lists and dicts. */
export function leafPaths(signature: SignatureDescription): Path[] {
  const visit = (steps: PatternStep[], type: Type): Path[] => {
    const below = alternatives(type).flatMap(children);
    return below.length > 0 ? below.flatMap(([step, child]) => visit([...steps, step], child)) : [formatPath(steps)];
  };
  return [...new Set(roots(signature).flatMap(([step, type]) => visit([step], type)))];
}

/** Parses a path given in an option. Throws unless the path reaches a type that `fits` accepts. */
export function resolvePath(
  signature: SignatureDescription,
  option: string,
  path: Path,
  fits: (type: Type) => boolean = () => true,
): PatternStep[] {
  const steps = parsePath(path);
  if (typesAt(signature, steps).some(fits)) return steps;
  throw new TorchError(
    'ERR_TORCH_ARGUMENT',
    `${option}: ${path} matches nothing that it could apply to. ${signature.name} has: ${leafPaths(signature).join(', ')}.`,
    { path },
  );
}
