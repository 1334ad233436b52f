// Turns a JSON Schema into a grammar in EBNF, all of whose texts fit the schema. A keyword that is not listed here is
// refused. XGrammar has such a translation too, but it ignores keywords in silence and gets number ranges wrong.
import { getOrInsert, isPlainObject } from '../../support/objects.js';
import { messageOf } from '../../support/text.js';
import { FORMATS, literal, patternGrammar } from './patterns.js';
import { numbersWithin } from './ranges.js';

type Schema = Readonly<Record<string, unknown>>;

/** What cannot be enforced, and where. */
export class SchemaProblem extends Error {}

const ANNOTATIONS = `title description default examples deprecated readOnly writeOnly discriminator propertyOrdering
  $schema $comment $defs definitions`.split(/\s+/);

const BOUNDS = ['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum'];
const KEYWORDS: Readonly<Record<string, readonly string[]>> = {
  object: ['properties', 'required', 'additionalProperties', 'propertyNames'],
  array: ['items', 'prefixItems', 'minItems', 'maxItems'],
  string: ['minLength', 'maxLength', 'pattern', 'format'],
  number: BOUNDS,
  integer: BOUNDS,
  boolean: [],
  null: [],
};
/** Each of these says everything about a value, so only `type` may stand beside one. */
const WHOLE_KEYWORDS = ['$ref', 'const', 'enum', 'anyOf', 'oneOf', 'allOf'];

/** A character that JSON never has. A string with a limit on its length accepts it, so xgrammar.ts can measure the room. */
export const PROBE = '\x01';

/**
 * A class stands for one byte, and `multibyte` is the valid UTF-8 beyond ASCII. A string's rule includes its closing
 * quote and says what may follow, so that XGrammar can work out most masks in advance.
 */
const BASIC_RULES = String.raw`
any ::= any_object | any_array | string | number | "true" | "false" | "null"
any_object ::= "{}" | "{" string ": " any (", " string ": " any)* "}"
any_array ::= "[]" | "[" any (", " any)* "]"
string ::= "\"" string_rest
string_rest ::= ("\"" | [ !#-\[\]-~] string_rest | multibyte string_rest | "\\" escape string_rest) (= [,}\]:])
character ::= [ !#-\[\]-~] | multibyte | "\\" escape | "${PROBE}"
multibyte ::= [\xc2-\xdf] tail | ([\xe0\xe0] [\xa0-\xbf] | [\xed\xed] [\x80-\x9f] | [\xe1-\xec\xee\xef] tail) tail | four_bytes
four_bytes ::= ([\xf0\xf0] [\x90-\xbf] | [\xf1-\xf3] tail | [\xf4\xf4] [\x80-\x8f]) tail tail
tail ::= [\x80-\xbf]
escape ::= ["\\/bfnrt] | "u" [0-9a-cefA-CEF] hex hex hex | "u" [dD] ([0-7] hex hex | [89abAB] hex hex "\\u" [dD] [c-fC-F] hex hex)
hex ::= [0-9a-fA-F]
number ::= "-"? ("0" | [1-9] [0-9]{0,14}) ("." [0-9]{1,15})? ([eE] [+-]? [0-9]{1,2})?
`;

const typeOf = (value: unknown): string => (value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value);

function refuse(path: string, problem: string): never {
  throw new SchemaProblem(`${path}: ${problem}`);
}

function typesOf({ type }: Schema, path: string): string[] | undefined {
  const types = type === undefined ? undefined : [type].flat();
  const unknown = types?.find((each) => typeof each !== 'string' || !Object.hasOwn(KEYWORDS, each));
  return unknown === undefined ? (types as string[]) : refuse(`${path}.type`, `${JSON.stringify(unknown)} is no type.`);
}

function countAt(schema: Schema, keyword: string, path: string, otherwise: number): number {
  const value = schema[keyword] ?? otherwise;
  const isCount = value === otherwise || (Number.isSafeInteger(value) && (value as number) >= 0);
  return isCount ? (value as number) : refuse(`${path}.${keyword}`, 'expected a whole number.');
}

function listAt(schema: Schema, keyword: string, path: string): unknown[] {
  const value = schema[keyword] ?? [];
  return Array.isArray(value) ? value : refuse(`${path}.${keyword}`, 'expected an array.');
}

const choice = (alternatives: readonly string[], path: string) =>
  alternatives.length > 0 ? `(${alternatives.join(' | ')})` : refuse(path, 'no value fits it.');

function repeated(item: string, least: number, most: number, path: string): string {
  if (least > most) refuse(path, 'no value fits it.');
  // No context holds more, and the grammar engine counts in 32 bits.
  return most === 0 ? '""' : `(${item}){${least},${most > 2 ** 24 ? '' : most}}`;
}

class Translator {
  readonly rules: string[] = [];
  readonly #references = new Map<unknown, string>();
  readonly #counted = new Map<string, string>();

  constructor(private readonly root: unknown) {}

  /** The name of a rule for the schema's values. */
  rule(schema: unknown, path: string): string {
    const known = isPlainObject(schema) && this.#references.get(schema);
    if (known) return known;
    // The name comes first, since the schema may refer to itself.
    const index = this.rules.push('') - 1;
    this.#references.set(schema, `rule${index}`);
    this.rules[index] = `rule${index} ::= ${this.#body(schema, path)}`;
    return `rule${index}`;
  }

  #add(body: string): string {
    return `rule${this.rules.push(`rule${this.rules.length} ::= ${body}`) - 1}`;
  }

  #body(schema: unknown, path: string): string {
    if (schema === true) return 'any';
    if (!isPlainObject(schema)) return refuse(path, schema === false ? 'no value fits it.' : 'expected a schema.');
    const isHarmless = (key: string) =>
      ANNOTATIONS.includes(key) || (key === '$id' && schema === this.root) || (key === 'uniqueItems' && !schema[key]);
    const keys = Object.keys(schema).filter((key) => key !== 'type' && !isHarmless(key));
    const whole = keys.find((key) => WHOLE_KEYWORDS.includes(key));
    const other = keys.find((key) => (whole ? key !== whole : !Object.values(KEYWORDS).flat().includes(key)));
    if (other) refuse(`${path}.${other}`, `this keyword cannot be enforced${whole ? ` beside ${whole}` : ''}.`);
    if (whole) return this.#whole(schema, whole, path);
    // Without a type, a value of the type that the keywords are about is one that fits.
    const implied = Object.keys(KEYWORDS).find((type) => KEYWORDS[type]?.includes(keys[0] as string));
    const types = typesOf(schema, path) ?? (implied ? [implied] : undefined);
    const alternatives = types?.map((type) => this.#typed(schema, type, path));
    return alternatives ? choice(alternatives, path) : 'any';
  }

  #whole(schema: Schema, keyword: string, path: string): string {
    const types = typesOf(schema, path);
    if (keyword === 'const' || keyword === 'enum') {
      const values = keyword === 'const' ? [schema.const] : listAt(schema, keyword, path);
      const fits = (value: unknown) =>
        !types || types.includes(typeOf(value)) || (types.includes('integer') && Number.isInteger(value));
      const texts = values.filter(fits).map((value) => literal(JSON.stringify(value)));
      return choice(texts, path);
    }
    const branches = keyword === '$ref' ? [this.#resolve(schema, path)] : listAt(schema, keyword, path);
    const pathOf = (index: number) => (keyword === '$ref' ? String(schema.$ref) : `${path}.${keyword}[${index}]`);
    if (keyword === 'allOf' && branches.length > 1) refuse(`${path}.allOf`, 'only one schema can be enforced here.');
    for (const [index, branch] of branches.entries()) {
      const own = this.#typesOf(branch, path);
      if (types && !own?.every((type) => types.includes(type))) {
        refuse(pathOf(index), `it needs a type of its own, among those beside ${keyword}.`);
      }
      if (keyword === 'oneOf' && !branches.slice(0, index).every((other) => this.#areDisjoint(branch, other, path))) {
        refuse(pathOf(index), 'a value might fit an earlier alternative too. Use anyOf.');
      }
    }
    const rules = branches.map((branch, index) => this.rule(branch, pathOf(index)));
    return choice(rules, path);
  }

  #resolve({ $ref: pointer }: Schema, path: string): unknown {
    const [start, ...steps] = decodeURIComponent(String(pointer)).split('/');
    const keys = steps.map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
    const within = (found: unknown, key: string) =>
      Object.hasOwn(Object(found), key) ? Object(found)[key] : undefined;
    const target = start === '#' ? keys.reduce(within, this.root) : undefined;
    return target ?? refuse(`${path}.$ref`, `${JSON.stringify(pointer)} is no place in this schema.`);
  }

  #followed(schema: unknown, path: string): Schema {
    const target = isPlainObject(schema) && '$ref' in schema ? this.#resolve(schema, path) : schema;
    return isPlainObject(target) ? target : {};
  }

  #valuesOf(schema: Schema, path: string): unknown[] | undefined {
    return 'const' in schema ? [schema.const] : 'enum' in schema ? listAt(schema, 'enum', path) : undefined;
  }

  #typesOf(given: unknown, path: string): string[] | undefined {
    const schema = this.#followed(given, path);
    return typesOf(schema, path) ?? this.#valuesOf(schema, path)?.map(typeOf);
  }

  /** Whether no value fits both: their types or constants differ, or those of a property that both require. */
  #areDisjoint(first: unknown, second: unknown, path: string, looksInside = true): boolean {
    const both = [first, second].map((each) => this.#followed(each, path));
    const differ = ([some, others]: (unknown[] | undefined)[]) =>
      some && others && !some.some((x) => others.includes(x));
    const types = both.map((each) => this.#typesOf(each, path)?.map((type) => type.replace('integer', 'number')));
    const values = both.map((each) => this.#valuesOf(each, path)?.map((x) => (typeof x === 'object' ? typeOf(x) : x)));
    if (differ(types) || differ(values)) return true;
    if (!looksInside || !types.every((each) => String(each) === 'object')) return false;
    const [some = [], others = []] = both.map((each) => listAt(each, 'required', path));
    return some.some((name) => {
      const [one, other] = both.map(({ properties }) => Object(properties)[name as string]);
      return others.includes(name) && this.#areDisjoint(one, other, path, false);
    });
  }

  #typed(schema: Schema, type: string, path: string): string {
    if (type === 'object') return this.#object(schema, path);
    if (type === 'array') return this.#array(schema, path);
    if (type === 'string') return this.#string(schema, path);
    if (type === 'boolean') return '"true" | "false"';
    if (type === 'null') return '"null"';
    const bounds = BOUNDS.filter((key) => key in schema);
    const odd = bounds.find((key) => typeof schema[key] !== 'number');
    if (odd) refuse(`${path}.${odd}`, 'expected a number.');
    return type === 'number' && bounds.length === 0
      ? 'number'
      : choice(numbersWithin(schema, type === 'integer'), path);
  }

  #string(schema: Schema, path: string): string {
    const given = KEYWORDS.string?.filter((key) => key in schema) ?? [];
    const keyword = given.find((key) => key === 'pattern' || key === 'format');
    if (given.length === 0) return 'string';
    if (!keyword) {
      const [least, most] = [countAt(schema, 'minLength', path, 0), countAt(schema, 'maxLength', path, Infinity)];
      if (least > most) refuse(path, 'no value fits it.');
      const rest = most === Infinity ? 'character*' : this.#atMost(most - least);
      return `"\\"" ${this.#exactly(least)} ${rest} "\\""`;
    }
    const other = given.find((key) => key !== keyword);
    if (other) refuse(`${path}.${other}`, `this keyword cannot be enforced beside ${keyword}.`);
    const value = String(schema[keyword]);
    if (keyword === 'format' && !Object.hasOwn(FORMATS, value)) {
      refuse(`${path}.format`, `${JSON.stringify(value)} is not one of ${Object.keys(FORMATS).join(', ')}.`);
    }
    try {
      return `"\\"" ${patternGrammar(keyword === 'format' ? (FORMATS[value] as string) : value)} "\\""`;
    } catch (error) {
      return refuse(`${path}.pattern`, `${messageOf(error)}.`);
    }
  }

  /** This many characters. Halving the count needs few rules, and gives each text one parse. */
  #exactly(count: number): string {
    if (count < 2) return count === 0 ? '""' : 'character';
    const half = Math.floor(count / 2);
    return getOrInsert(this.#counted, `=${count}`, () =>
      this.#add(`${this.#exactly(half)} ${this.#exactly(count - half)}`),
    );
  }

  #atMost(count: number): string {
    if (count === 0) return '""';
    const half = Math.ceil(count / 2);
    const body = () => `${this.#atMost(half - 1)} | ${this.#exactly(half)} ${this.#atMost(count - half)}`;
    return getOrInsert(this.#counted, `<=${count}`, () => this.#add(body()));
  }

  #array(schema: Schema, path: string): string {
    const { items = true } = schema;
    const listed = listAt(schema, 'prefixItems', path);
    const least = countAt(schema, 'minItems', path, 0);
    const most = Math.min(countAt(schema, 'maxItems', path, Infinity), items === false ? listed.length : Infinity);
    const first = listed.slice(0, most).map((each, index) => this.rule(each, `${path}.prefixItems[${index}]`));
    const item = most > first.length ? this.rule(items, `${path}.items`) : '""';
    const head = first.length > 0 || most === 0 ? first : [item];
    const rest = repeated(`", " ${item}`, Math.max(least - head.length, 0), most - head.length, path);
    return `${least === 0 && first.length === 0 ? '"[]" | ' : ''}"[" ${head.join(' ", " ')} ${rest} "]"`;
  }

  /** The named properties come in their order, and no others do. Only an object that names none has free keys. */
  #object(schema: Schema, path: string): string {
    const { properties = {}, additionalProperties: others = true, propertyNames } = schema;
    if (!isPlainObject(properties)) refuse(`${path}.properties`, 'expected an object.');
    const required = new Set(listAt(schema, 'required', path).map(String));
    const names = [...new Set([...Object.keys(properties), ...required])];
    if (names.length === 0) {
      if (others === false || propertyNames === false) return '"{}"';
      const key = this.rule({ ...this.#followed(propertyNames, path), type: 'string' }, `${path}.propertyNames`);
      const member = `${key} ": " ${this.rule(others, `${path}.additionalProperties`)}`;
      return `"{}" | "{" ${member} (", " ${member})* "}"`;
    }
    if (propertyNames !== undefined)
      refuse(`${path}.propertyNames`, 'this keyword cannot be enforced beside properties.');
    // From the last property back: the rules for the rest of the object, after an earlier property and after none.
    let [afterSome, afterNone] = ['"}"', '"}"'];
    for (const name of names.reverse()) {
      const value = Object.hasOwn(properties, name) ? properties[name] : others;
      if (value === false && !required.has(name)) continue;
      const member = `${literal(`${JSON.stringify(name)}: `)} ${this.rule(value, `${path}.properties.${name}`)} ${afterSome}`;
      const orWithout = (rest: string) => (required.has(name) ? '' : ` | ${rest}`);
      afterNone = this.#add(`${member}${orWithout(afterNone)}`);
      afterSome = this.#add(`", " ${member}${orWithout(afterSome)}`);
    }
    return `"{" ${afterNone}`;
  }
}

/** Its first mask has the tokens that stay inside a string, and that have no escape. */
export const PLAIN_TEXT = String.raw`root ::= ([ !#-\[\]-~] | multibyte)*${BASIC_RULES}`;

export function grammarOf(schema: unknown): string {
  const translator = new Translator(schema);
  const root = translator.rule(schema, 'options.schema');
  return `root ::= ${root}\n${translator.rules.join('\n')}${BASIC_RULES}`;
}
