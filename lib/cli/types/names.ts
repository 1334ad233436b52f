const IDENTIFIER = /^[A-Za-z_$][\w$]*$/;

/** A string literal. U+2028 and U+2029 are escaped too, because TypeScript takes them for line ends. */
export function literal(text: string): string {
  return JSON.stringify(text).replace(/[\u2028\u2029]/g, (end) => `\\u${end.charCodeAt(0).toString(16)}`);
}

/** A key of an object literal or type. `__proto__` is written as a computed key, or it would set the prototype. */
export function propertyKey(name: string): string {
  if (name === '__proto__') return `[${literal(name)}]`;
  return IDENTIFIER.test(name) ? name : literal(name);
}

// JavaScript's reserved words that are valid names in Python.
const RESERVED_WORDS =
  'case catch const debugger default delete do enum export extends false function instanceof new null super switch ' +
  'this throw true typeof var void';

/** The label of a tuple's element. A label cannot be quoted, so the name is changed into an identifier. */
export function tupleLabel(name: string): string {
  if (RESERVED_WORDS.split(' ').includes(name)) return `${name}_`;
  return name.replace(/[^\w$]/g, '_').replace(/^(?=\d|$)/, '_');
}

export function typeName(name: string): string {
  const words = name.replace(/.*\./s, '').split(/[^A-Za-z\d]+/);
  const joined = words.map((word) => word.charAt(0).toUpperCase() + word.slice(1)).join('');
  return /^[A-Z]/.test(joined) ? joined : `Type${joined}`;
}

export function docComment(text: string): string {
  return `/** ${text.replace(/[\s\p{Cc}]+/gu, ' ').replaceAll('*/', '*\\/')} */`;
}
