import { inspect } from 'node:util';
import { formatType, sealType, type Type } from './types.js';

export interface Parameter {
  readonly name: string;
  readonly type: Type;
  /** Present only where the parameter has a default. */
  readonly default?: unknown;
}

export interface SignatureDescription {
  readonly name: string;
  readonly parameters: readonly Parameter[];
  readonly returns: Type;
}

/** What a method takes and returns. `String(signature)` formats it as Python does. */
export class Signature implements SignatureDescription {
  readonly name: string;
  readonly parameters: readonly Parameter[];
  readonly returns: Type;

  /** @internal */
  constructor({ name, parameters, returns }: SignatureDescription) {
    this.name = name;
    this.parameters = Object.freeze(parameters.map((each) => Object.freeze({ ...each, type: sealType(each.type) })));
    this.returns = sealType(returns);
    Object.freeze(this);
  }

  toString(): string {
    const parameters = this.parameters.map((each) => {
      const declared = `${each.name}: ${formatType(each.type)}`;
      return 'default' in each ? `${declared} = ${formatDefault(each.default, each.type)}` : declared;
    });
    return `${this.name}(${parameters.join(', ')}) -> ${formatType(this.returns)}`;
  }

  [inspect.custom](): string {
    return this.toString();
  }
}

function formatDefault(value: unknown, type: Type | undefined): string {
  if (value === null) return 'None';
  if (type?.kind === 'optional') return formatDefault(value, type.element);
  if (type?.kind === 'enum') return `${type.name}.${value}`;
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  if (typeof value === 'bigint') return String(value);
  if (type?.kind === 'float' && Number.isSafeInteger(value)) return `${value}.0`;
  if (!Array.isArray(value)) return inspect(value, { breakLength: Infinity });
  if (type?.kind !== 'tuple') {
    return `[${value.map((item) => formatDefault(item, type?.kind === 'list' ? type.element : undefined)).join(', ')}]`;
  }
  const items = value.map((item, index) => formatDefault(item, type.elements[index]));
  return `(${items.join(', ')}${items.length === 1 ? ',' : ''})`;
}
