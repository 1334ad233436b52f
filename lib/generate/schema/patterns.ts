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

const codeOf = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
const span = (from: number, to: number) =>
  Array.from({ length: to - from + 1 }, (_, at) => String.fromCharCode(from + at));

/** The runs of the Basic Multilingual Plane that JSON writes as they are, and the characters that it has short escapes for. */
let plainRuns: string[] | undefined;
const ESCAPED = ['"', '\\', '\n', '\r', '\t'];

/** JavaScript itself says which characters an atom matches, so there is no class or escape to get wrong. */
function atomGrammar(atom: string): string | undefined {
  plainRuns ??= [span(0x20, 0x21), span(0x23, 0x5b), span(0x5d, 0xd7ff), span(0xe000, 0xffff)].map((run) =>
    run.join(''),
  );
  const matching = new RegExp(`(?:${atom})+`, 'gu');
  const ranges = plainRuns.flatMap((run) => run.match(matching) ?? []);
  const escapes = ESCAPED.filter((each) => each.match(matching)).map((each) =>
    literal(JSON.stringify(each).slice(1, -1)),
  );
  const plain = ranges.map((range) => `${codeOf(range)}-${codeOf(range.slice(-1))}`).join('');
  const alternatives = plain ? [`[${plain}]`, ...escapes] : escapes;
  return alternatives.length > 0 ? `(${alternatives.join(' | ')})` : undefined;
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
