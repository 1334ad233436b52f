// Grammars for the contents of JSON strings that match a regular expression.
import { getOrInsert } from '../../support/objects.js';

const HEX = '[0-9a-f]';
const DAY_OF_YEAR = '(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)';
const LEAP_YEAR = '(?:\\d\\d(?:0[48]|[2468][048]|[13579][26])|2000)';
const DATE = `(?:\\d{4}-${DAY_OF_YEAR}|${LEAP_YEAR}-02-29)`;
const CLOCK = '(?:[01]\\d|2[0-3]):[0-5]\\d';
const TIME = `${CLOCK}:[0-5]\\d(?:\\.\\d{1,6})?(?:Z|[+-]${CLOCK})`;
const OCTET = '(?:25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)';
const HOST = '(?:[a-z0-9]+(?:-[a-z0-9]+)*\\.)+[a-z]{2,}';

/** Each pattern has only valid strings of its format, though not every one. */
export const FORMATS: Readonly<Record<string, string>> = {
  date: DATE,
  time: TIME,
  'date-time': `${DATE}T${TIME}`,
  uuid: `${HEX}{8}-${HEX}{4}-${HEX}{4}-${HEX}{4}-${HEX}{12}`,
  email: `[\\w+-]+(?:\\.[\\w+-]+)*@${HOST}`,
  ipv4: `${OCTET}(?:\\.${OCTET}){3}`,
};

/** A text as a literal of the grammar. */
export const literal = (text: string): string => JSON.stringify(text);

/**
 * One byte among these. To XGrammar a class stands for a byte, unless it has a single member: that is a character. So
 * the first is written twice.
 */
function byteClass(bytes: readonly number[]): string {
  const code = (byte: number) => `\\u${byte.toString(16).padStart(4, '0')}`;
  const starts = bytes.filter((byte, index) => bytes[index - 1] !== byte - 1);
  const ends = bytes.filter((byte, index) => bytes[index + 1] !== byte + 1);
  return `[${code(bytes[0] as number)}${starts.map((start, index) => `${code(start)}-${code(ends[index] as number)}`).join('')}]`;
}

/** In UTF-8, this many characters in a row differ only in their last byte. */
const BLOCK = 64;
let blocks: string[] | undefined;
const ESCAPED = ['"', '\\', '\n', '\r', '\t'];

/** The characters of the Basic Multilingual Plane that JSON writes as they are. */
function plainBlocks(): string[] {
  const block = (index: number) => Array.from({ length: BLOCK }, (_, at) => String.fromCharCode(index * BLOCK + at));
  const isPlain = (character: string) => JSON.stringify(character).length === 3;
  blocks ??= Array.from({ length: 0x10000 / BLOCK }, (_, index) => block(index).filter(isPlain).join(''));
  return blocks;
}

/** JavaScript itself says which characters an atom matches, so there is no class or escape to get wrong. */
function atomGrammar(atom: string): string | undefined {
  const matching = new RegExp(atom, 'gu');
  // Blocks that differ only in their last byte but one become one alternative, which keeps `.` short.
  const runs = new Map<string, { before: number[]; middle: number[]; last: number[] }>();
  for (const found of plainBlocks().map((block) => block.match(matching))) {
    if (!found) continue;
    const before = [...Buffer.from(found[0])].slice(0, -1);
    const middle = before.splice(-1);
    const last = found
      .map((character) => character.charCodeAt(0))
      .map((code) => (code < 0x80 ? code : 0x80 | (code % BLOCK)));
    getOrInsert(runs, `${before} ${last}`, () => ({ before, middle: [] as number[], last })).middle.push(...middle);
  }
  const plain = [...runs.values()].map(({ before, middle, last }) =>
    [before, middle, last].flatMap((bytes) => (bytes.length > 0 ? byteClass(bytes) : [])).join(' '),
  );
  const escaped = ESCAPED.filter((each) => each.match(matching)).map((each) =>
    literal(JSON.stringify(each).slice(1, -1)),
  );
  return plain.length + escaped.length > 0 ? `(${[...plain, ...escaped].join(' | ')})` : undefined;
}

const PIECE =
  /\[(?:\\.|[^\]\\])*\]|\\(?:[pPu]\{[^}]*\}|u....|x..|c.|.)|\((?:\?(?:<\w+>|<?.))?|(?:[*+?]|\{[\d,]+\})\??|./gsu;

/** The whole string matches, whether or not the pattern is anchored. Throws a plain Error that names what it cannot do. */
export function patternGrammar(pattern: string): string {
  void new RegExp(pattern, 'u');
  const pieces = pattern.match(PIECE) ?? [];
  const atoms = new Map<string, string | undefined>();
  let depth = 0;
  const translate = (piece: string, index: number): string => {
    const isAtEdge = (neighbour: string | undefined) => depth === 0 && (neighbour === undefined || neighbour === '|');
    if (piece === '^' ? isAtEdge(pieces[index - 1]) : piece === '$' && isAtEdge(pieces[index + 1])) return '';
    if (/^\((\?(:|<\w+>))?$/.test(piece)) {
      depth++;
      return '(""';
    }
    if (piece === ')') depth--;
    if (piece === ')' || piece === '|') return piece === '|' ? '| ""' : piece;
    if (/^[*+?{]/.test(piece)) return piece.replace(/(?<=.)\?$/, '');
    const atom = /^([$^(]|\\[bBk1-9])/.test(piece) ? undefined : getOrInsert(atoms, piece, () => atomGrammar(piece));
    if (atom === undefined) throw new Error(`${piece} cannot be enforced`);
    return atom;
  };
  return `("" ${pieces.map(translate).join(' ')})`;
}
