/** The sizes known so far, by their names in the generated code. */
export type Sizes = ReadonlyMap<string, number>;

/** NaN where it uses a name that is not known. */
export type Expression = (sizes: Sizes) => number;

const OPERATIONS = new Map<string, (first: number, second: number) => number>([
  ['+', (a, b) => a + b],
  ['-', (a, b) => a - b],
  ['*', (a, b) => a * b],
  ['/', (a, b) => a / b],
  ['%', (a, b) => a % b],
  ['static_cast<int64_t>', Math.trunc],
  ['static_cast<double>', (a) => a],
  ['std::floor', Math.floor],
  ['std::ceil', Math.ceil],
  ['std::max', Math.max],
  ['std::min', Math.min],
  ['c10::div_floor_integer', (a, b) => Math.floor(a / b)],
  ['c10::div_mod', (a, b) => a - b * Math.floor(a / b)],
]);

const TOKEN = /\d+(?:\.\d+)?L{0,2}|[A-Za-z_][\w:]*(?:<\w+>|\[\d+\])?|\S/g;

/** Reads a comma-separated list of the size arithmetic that Inductor writes as C++. Throws on anything else. */
export function parseExpressions(source: string): Expression[] {
  const tokens = (source.match(TOKEN) ?? []).reverse();
  const unreadable = () => new Error(`the size ${source.slice(0, 200)} is not understood`);
  const take = (...wanted: string[]) => (wanted.includes(tokens.at(-1) ?? '') ? tokens.pop() : undefined);

  const apply = (name: string, [first, second]: Expression[]): Expression => {
    const operation = OPERATIONS.get(name);
    if (!operation || !first) throw unreadable();
    return second ? (sizes) => operation(first(sizes), second(sizes)) : (sizes) => operation(first(sizes), Number.NaN);
  };
  const chain = (operators: string[], operand: () => Expression) => (): Expression => {
    let left = operand();
    for (let name = take(...operators); name; name = take(...operators)) left = apply(name, [left, operand()]);
    return left;
  };
  const list = (end: string | undefined): Expression[] => {
    const items: Expression[] = [];
    while (tokens.at(-1) !== end) {
      items.push(sum());
      if (!take(',') && tokens.at(-1) !== end) throw unreadable();
    }
    tokens.pop();
    return items;
  };
  const atom = (): Expression => {
    const token = tokens.pop() ?? '';
    if (token === '-') return apply('-', [() => 0, atom()]);
    if (token === '(') return apply('static_cast<double>', list(')'));
    if (!/^\w/.test(token)) throw unreadable();
    if (take('(')) return apply(token, list(')'));
    const number = Number.parseFloat(token);
    return /^\d/.test(token) ? () => number : (sizes) => sizes.get(token) ?? Number.NaN;
  };
  const sum = chain(['+', '-'], chain(['*', '/', '%'], atom));
  return list(undefined);
}

export function parseExpression(source: string): Expression {
  return parseExpressions(`(${source})`)[0] as Expression;
}
