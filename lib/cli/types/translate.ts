import { fieldAt, itemsAt, keysAt } from '../../model/method-facts.js';
import { returnedDTypes } from '../../typed/contract.js';
import type { FactsAt } from '../../values/input/tensor-facts.js';
import type { Field, Type } from '../../values/schema/types.js';
import { label, literal, propertyKey, typeName } from './names.js';

const ACCEPTED = {
  tensor: 'typed.TensorInput',
  int: 'number | bigint',
  float: 'number',
  bool: 'boolean',
  scalar: 'number | bigint | boolean | torch.Complex',
  complex: 'number | torch.Complex',
  str: 'string | Uint8Array',
  device: 'string',
  none: 'null | undefined',
  any: 'unknown',
  unsupported: 'never',
};

const RETURNED = {
  ...ACCEPTED,
  tensor: 'torch.Tensor',
  complex: 'torch.Complex',
  // A Buffer comes only where a model cuts a character in two; to say so would burden every use of a string.
  str: 'string',
  none: 'null',
  unsupported: 'unknown',
};

const isNumber = ({ kind }: Type) => kind === 'int' || kind === 'float' || kind === 'scalar';
const braces = (members: string[]) => (members.length > 0 ? `{ ${members.join('; ')} }` : 'Record<string, never>');

export function isNullable(type: Type): boolean {
  return type.kind === 'optional' || type.kind === 'none' || (type.kind === 'union' && type.members.some(isNullable));
}

/** Spells TorchScript types in TypeScript, and collects the declarations of those that have names. */
export class Translator {
  readonly #bodies = new Map<string, string>();
  readonly #reserved: readonly string[];

  /** `reserved` are the names that the module uses otherwise. */
  constructor(reserved: readonly string[]) {
    this.#reserved = [...reserved, 'Map', 'Promise', 'ReadonlyMap', 'Record', 'Uint8Array'];
  }

  get declarations(): string[] {
    return [...this.#bodies].map(([name, body]) => `export type ${name} = ${body};`);
  }

  accepted(type: Type, known: FactsAt): string {
    switch (type.kind) {
      case 'optional':
        return `${this.accepted(type.element, known)} | null | undefined`;
      case 'future':
        return 'never';
      case 'union':
        return type.members.map((member) => this.accepted(member, known)).join(' | ');
      case 'list': {
        const array = `readonly ${this.#list(type.element, known, 'accepted')}`;
        return isNumber(type.element) ? `${array} | typed.TypedArray` : array;
      }
      case 'tuple':
        return `readonly [${type.elements.map((each, index) => this.accepted(each, known?.step(index))).join(', ')}]`;
      case 'namedtuple': {
        const spell = (field: Field) =>
          this.accepted(field.type, fieldAt(known, field.name, type.fields.indexOf(field)));
        const byName = type.fields.map((f) => `${propertyKey(f.name)}${isNullable(f.type) ? '?' : ''}: ${spell(f)}`);
        const byPosition = type.fields.map((field) => `${label(field.name)}: ${spell(field)}`);
        return this.#declare(`${type.name}_Input`, `${braces(byName)} | readonly [${byPosition.join(', ')}]`);
      }
      case 'dict': {
        const exact = this.#exactDict(type.value, known, 'accepted');
        if (exact && type.key.kind === 'str') return exact;
        const value = this.accepted(type.value, undefined);
        const map = `ReadonlyMap<${this.accepted(type.key, undefined)}, ${value}>`;
        if (exact) return `${exact} | ${map}`;
        if (type.key.kind !== 'str' && !isNumber(type.key)) return map;
        return `Record<${type.key.kind === 'str' ? 'string' : 'number'}, ${value}> | ${map}`;
      }
      case 'int':
        return known?.values.some(({ isDType }) => isDType) ? `torch.DType | ${ACCEPTED.int}` : ACCEPTED.int;
      case 'enum':
      case 'class':
        return this.returned(type, known);
      default:
        return ACCEPTED[type.kind];
    }
  }

  returned(type: Type, known: FactsAt): string {
    const members = (fields: readonly Field[], modifier = '') =>
      fields.map(
        ({ name, type }, index) =>
          `${modifier}${propertyKey(name)}: ${this.returned(type, fieldAt(known, name, index))}`,
      );
    switch (type.kind) {
      case 'tensor': {
        const dtypes = returnedDTypes(known?.values ?? []).map(literal);
        return dtypes.length > 0 ? `typed.TensorOf<${dtypes.join(' | ')}>` : RETURNED.tensor;
      }
      case 'optional':
        return `${this.returned(type.element, known)} | null`;
      case 'future':
        return this.returned(type.element, known);
      case 'union':
        return type.members.map((member) => this.returned(member, known)).join(' | ');
      case 'list':
        return this.#list(type.element, known, 'returned');
      case 'tuple':
        return `[${type.elements.map((each, index) => this.returned(each, known?.step(index))).join(', ')}]`;
      case 'namedtuple':
        return this.#declare(type.name, braces(members(type.fields)));
      case 'class':
        return this.#declare(type.name, `typed.Instance & { ${members(type.fields, 'readonly ').join('; ')} }`);
      case 'enum':
        return this.#declare(type.name, type.members.map(literal).join(' | ') || 'never');
      case 'dict': {
        const exact = this.#exactDict(type.value, known, 'returned');
        if (exact) return exact;
        const value = this.returned(type.value, undefined);
        return type.key.kind === 'str'
          ? `Record<string, ${value}>`
          : `Map<${this.returned(type.key, undefined)}, ${value}>`;
      }
      default:
        return RETURNED[type.kind];
    }
  }

  #list(element: Type, known: FactsAt, way: 'accepted' | 'returned'): string {
    const item = [...new Set(itemsAt(known).map((each) => this[way](element, each)))].join(' | ');
    return /^[\w.]+$/.test(item) ? `${item}[]` : `(${item})[]`;
  }

  #exactDict(value: Type, known: FactsAt, way: 'accepted' | 'returned'): string | undefined {
    // A key of a traced example that the graph never reads may be left out.
    const required = known?.values.find(({ keys }) => keys)?.keys;
    const mark = (key: string) => (required && !required.includes(key) ? '?' : '');
    const members = keysAt(known)?.map(
      (key) => `${propertyKey(key)}${mark(key)}: ${this[way](value, known?.step(key))}`,
    );
    return members && braces(members);
  }

  /** Types of one name and different bodies, as from two Python modules, are numbered. */
  #declare(scriptName: string, body: string): string {
    for (let number = 1; ; number++) {
      const name = typeName(scriptName) + (number === 1 ? '' : number);
      if (this.#reserved.includes(name) || (this.#bodies.get(name) ?? body) !== body) continue;
      this.#bodies.set(name, body);
      return name;
    }
  }
}
