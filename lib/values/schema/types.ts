export interface Field {
  readonly name: string;
  readonly type: Type;
}

/** A TorchScript type. `String(type)` formats it as Python does. */
export type Type =
  | { readonly kind: 'tensor' | 'int' | 'float' | 'bool' | 'scalar' | 'complex' | 'str' | 'device' | 'none' | 'any' }
  | { readonly kind: 'list' | 'optional' | 'future'; readonly element: Type }
  | { readonly kind: 'tuple'; readonly elements: readonly Type[] }
  | { readonly kind: 'namedtuple' | 'class'; readonly name: string; readonly fields: readonly Field[] }
  | { readonly kind: 'dict'; readonly key: Type; readonly value: Type }
  | { readonly kind: 'union'; readonly members: readonly Type[] }
  | { readonly kind: 'enum'; readonly name: string; readonly members: readonly string[] }
  | { readonly kind: 'unsupported'; readonly name: string };

const PYTHON_NAMES = {
  tensor: 'Tensor',
  int: 'int',
  float: 'float',
  bool: 'bool',
  scalar: 'Scalar',
  complex: 'complex',
  str: 'str',
  device: 'Device',
  none: 'None',
  any: 'Any',
  list: 'List',
  optional: 'Optional',
  future: 'Future',
} as const;

export function formatType(type: Type): string {
  if ('name' in type) return type.name;
  if ('element' in type) return `${PYTHON_NAMES[type.kind]}[${formatType(type.element)}]`;
  switch (type.kind) {
    case 'tuple':
      return `Tuple[${type.elements.map(formatType).join(', ') || '()'}]`;
    case 'union':
      return `Union[${type.members.map(formatType).join(', ')}]`;
    case 'dict':
      return `Dict[${formatType(type.key)}, ${formatType(type.value)}]`;
    default:
      return PYTHON_NAMES[type.kind];
  }
}

/** The types that a type is directly made of. */
export function innerTypes(type: Type): readonly Type[] {
  if ('element' in type) return [type.element];
  if ('fields' in type) return type.fields.map((field) => field.type);
  if (type.kind === 'tuple') return type.elements;
  if (type.kind === 'union') return type.members;
  return type.kind === 'dict' ? [type.key, type.value] : [];
}

function typeToString(this: Type): string {
  return formatType(this);
}

/** Adds `toString` to a type and its inner types. Freezes them too, because every call's checks rely on them. */
export function sealType(type: Type): Type {
  if (Object.isFrozen(type)) return type;
  innerTypes(type).forEach(sealType);
  for (const part of Object.values(type)) {
    if (Array.isArray(part)) Object.freeze(part).forEach(Object.freeze);
  }
  return Object.freeze(Object.defineProperty(type, 'toString', { value: typeToString }));
}
