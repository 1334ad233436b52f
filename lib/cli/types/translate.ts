import { fieldAt, itemsAt, keysAt } from '../../model/method-facts.js';
import { returnedDTypes } from '../../typed/contract.js';
import type { FactsAt } from '../../values/input/tensor-facts.js';
import type { Field, Type } from '../../values/schema/types.js';
import { literal, propertyKey, tupleLabel, typeName } from './names.js';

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
  // A str that is not valid UTF-8 comes back as a Buffer. That is rare, and a union would burden every use of a string.
  str: 'string',
  none: 'null',
  unsupported: 'unknown',
};

const isNumber = ({ kind }: Type) => kind === 'int' || kind === 'float' || kind === 'scalar';
export const objectType = (members: string[]) =>
  members.length > 0 ? `{ ${members.join('; ')} }` : 'Record<string, never>';

export function isNullable(type: Type): boolean {
  return type.kind === 'optional' || type.kind === 'none' || (type.kind === 'union' && type.members.some(isNullable));
}

/** Translates TorchScript types into TypeScript, and collects a declaration for each NamedTuple, enum and class. */
export class Translator {
  readonly #bodies = new Map<string, string>();
  readonly #reserved: readonly string[];

  /** `reserved` holds the names that the generated module already uses, which no declaration may take. */
  constructor(reserved: readonly string[]) {
    this.#reserved = [...reserved, 'Map', 'Promise', 'ReadonlyMap', 'Record', 'Uint8Array'];
  }

  get declarations(): string[] {
    return [...this.#bodies].map(([name, body]) => `export type ${name} = ${body};`);
  }

  /** The type of the values that an argument of this type accepts. */
  accepted(type: Type, facts: FactsAt): string {
    switch (type.kind) {
      case 'optional':
        return `${this.accepted(type.element, facts)} | null | undefined`;
      case 'future':
        return 'never';
      case 'union':
        return type.members.map((member) => this.accepted(member, facts)).join(' | ');
      case 'list': {
        const array = `readonly ${this.#list(type.element, facts, 'accepted')}`;
        return isNumber(type.element) ? `${array} | typed.TypedArray` : array;
      }
      case 'tuple':
        return `readonly [${type.elements.map((each, index) => this.accepted(each, facts?.step(index))).join(', ')}]`;
      case 'namedtuple': {
        const typeOf = (field: Field) =>
          this.accepted(field.type, fieldAt(facts, field.name, type.fields.indexOf(field)));
        const byName = type.fields.map((f) => `${propertyKey(f.name)}${isNullable(f.type) ? '?' : ''}: ${typeOf(f)}`);
        const byPosition = type.fields.map((field) => `${tupleLabel(field.name)}: ${typeOf(field)}`);
        return this.#declare(`${type.name}_Input`, `${objectType(byName)} | readonly [${byPosition.join(', ')}]`);
      }
      case 'dict': {
        const exact = this.#exactDict(type.value, facts, 'accepted');
        if (exact && type.key.kind === 'str') return exact;
        const value = this.accepted(type.value, undefined);
        const map = `ReadonlyMap<${this.accepted(type.key, undefined)}, ${value}>`;
        if (exact) return `${exact} | ${map}`;
        if (type.key.kind !== 'str' && !isNumber(type.key)) return map;
        return `Record<${type.key.kind === 'str' ? 'string' : 'number'}, ${value}> | ${map}`;
      }
      case 'int':
        return facts?.values.some(({ isDType }) => isDType) ? `torch.DType | ${ACCEPTED.int}` : ACCEPTED.int;
      case 'enum':
      case 'class':
        return this.returned(type, facts);
      default:
        return ACCEPTED[type.kind];
    }
  }

  returned(type: Type, facts: FactsAt): string {
    const members = (fields: readonly Field[], modifier = '') =>
      fields.map(
        ({ name, type }, index) =>
          `${modifier}${propertyKey(name)}: ${this.returned(type, fieldAt(facts, name, index))}`,
      );
    switch (type.kind) {
      case 'tensor': {
        const dtypes = returnedDTypes(facts?.values ?? []).map(literal);
        return dtypes.length > 0 ? `typed.TensorOf<${dtypes.join(' | ')}>` : RETURNED.tensor;
      }
      case 'optional':
        return `${this.returned(type.element, facts)} | null`;
      case 'future':
        return this.returned(type.element, facts);
      case 'union':
        return type.members.map((member) => this.returned(member, facts)).join(' | ');
      case 'list':
        return this.#list(type.element, facts, 'returned');
      case 'tuple':
        return `[${type.elements.map((each, index) => this.returned(each, facts?.step(index))).join(', ')}]`;
      case 'namedtuple':
        return this.#declare(type.name, objectType(members(type.fields)));
      case 'class':
        return this.#declare(type.name, `typed.Instance & { ${members(type.fields, 'readonly ').join('; ')} }`);
      case 'enum':
        return this.#declare(type.name, type.members.map(literal).join(' | ') || 'never');
      case 'dict': {
        const exact = this.#exactDict(type.value, facts, 'returned');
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

  #list(element: Type, facts: FactsAt, direction: 'accepted' | 'returned'): string {
    const item = [...new Set(itemsAt(facts).map((each) => this[direction](element, each)))].join(' | ');
    return /^[\w.]+$/.test(item) ? `${item}[]` : `(${item})[]`;
  }

  #exactDict(value: Type, facts: FactsAt, direction: 'accepted' | 'returned'): string | undefined {
    // A key is optional if the traced example had it but the graph never reads it.
    const required = facts?.values.find(({ keys }) => keys)?.keys;
    const mark = (key: string) => (required && !required.includes(key) ? '?' : '');
    const members = keysAt(facts)?.map(
      (key) => `${propertyKey(key)}${mark(key)}: ${this[direction](value, facts?.step(key))}`,
    );
    return members && objectType(members);
  }

  /** Returns the declared name. Different types of the same name, as from two Python modules, get a number each. */
  #declare(scriptName: string, body: string): string {
    for (let number = 1; ; number++) {
      const name = typeName(scriptName) + (number === 1 ? '' : number);
      if (this.#reserved.includes(name) || (this.#bodies.get(name) ?? body) !== body) continue;
      this.#bodies.set(name, body);
      return name;
    }
  }
}
