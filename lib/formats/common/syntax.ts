// A parser for a small subset of Python's expressions. It reads an archive's sizes (SymPy) and guards (Python), and the
// sizes in a compiled package's C++. Nothing is ever run as code.

export type Syntax =
  | { readonly kind: 'number'; readonly value: number }
  | { readonly kind: 'text' | 'name'; readonly text: string }
  /** An operator and its operands. For `a.b`, `a[b]`, `a(b)` and `[a, b]`, it is '.', '[]', '()' and 'list'. */
  | { readonly kind: 'call'; readonly operator: string; readonly operands: readonly Syntax[] };

const MAX_TOKENS = 4096;
const MAX_NESTING = 64;

const TOKEN =
  /\d+\.?\d*(?:e[+-]?\d+)?|[\p{L}_][\p{L}\p{N}_]*|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\*\*|\/\/|<<|>>|[<>=!]=|\S/gu;
const COMPARISONS = ['==', '!=', '<', '<=', '>', '>='];
/** The binary operators, from the lowest precedence to the highest. */
const ARITHMETIC = [['|'], ['^'], ['&'], ['<<', '>>'], ['+', '-'], ['*', '/', '//', '%']];

const call = (operator: string, ...operands: Syntax[]): Syntax => ({ kind: 'call', operator, operands });

class Parser {
  /** The remaining tokens in reverse order, so that `pop` takes the next one. */
  readonly #tokens: string[] = [];
  #depth = 0;

  constructor(source: string) {
    for (const [token] of source.matchAll(TOKEN)) {
      if (this.#tokens.push(token) > MAX_TOKENS) throw new Error(`it is over the limit of ${MAX_TOKENS} tokens`);
    }
    this.#tokens.reverse();
  }

  whole(): Syntax {
    const syntax = this.#expression();
    if (this.#tokens.length > 0) throw this.#unexpected();
    return syntax;
  }

  #unexpected(): Error {
    return new Error(`${this.#tokens.at(-1)?.slice(0, 40) ?? 'its end'} is not expected`);
  }

  #take(...wanted: readonly string[]): string | undefined {
    return wanted.includes(this.#tokens.at(-1) ?? '') ? this.#tokens.pop() : undefined;
  }

  #expect(token: string): void {
    if (!this.#take(token)) throw this.#unexpected();
  }

  #nested(read: () => Syntax): Syntax {
    if (++this.#depth > MAX_NESTING) throw new Error(`it nests deeper than the limit of ${MAX_NESTING} levels`);
    const syntax = read();
    this.#depth--;
    return syntax;
  }

  #chain(operators: readonly string[], operand: () => Syntax): Syntax {
    let left = operand();
    for (let sign = this.#take(...operators); sign; sign = this.#take(...operators)) left = call(sign, left, operand());
    return left;
  }

  #expression(): Syntax {
    return this.#nested(() => {
      const either = () => this.#chain(['or'], () => this.#chain(['and'], () => this.#negation()));
      const value = either();
      if (!this.#take('if')) return value;
      const condition = either();
      this.#expect('else');
      return call('if', condition, value, this.#expression());
    });
  }

  #negation(): Syntax {
    const operand = () => this.#nested(() => this.#negation());
    if (this.#take('not')) return call('not', operand());
    // `a <= b <= c` is `a <= b and b <= c`.
    const links: Syntax[] = [];
    let left = this.#arithmetic(0);
    for (let sign = this.#take(...COMPARISONS); sign; sign = this.#take(...COMPARISONS)) {
      const right = this.#arithmetic(0);
      links.push(call(sign, left, right));
      left = right;
    }
    // A chained comparison evaluates its middle operands twice, so nested chains would take exponential time.
    if (links.length > 1 && this.#depth > 4) throw new Error('it chains comparisons too deeply');
    return links.length > 1 ? call('and', ...links) : (links[0] ?? left);
  }

  #arithmetic(level: number): Syntax {
    const operators = ARITHMETIC[level];
    return operators ? this.#chain(operators, () => this.#arithmetic(level + 1)) : this.#factor();
  }

  #factor(): Syntax {
    const inner = () => this.#nested(() => this.#factor());
    const sign = this.#take('-', '+');
    if (sign) return call('*', { kind: 'number', value: sign === '-' ? -1 : 1 }, inner());
    const base = this.#trailers(this.#atom());
    return this.#take('**') ? call('**', base, inner()) : base;
  }

  #trailers(atom: Syntax): Syntax {
    let syntax = atom;
    for (let opener = this.#take('.', '(', '['); opener; opener = this.#take('.', '(', '[')) {
      if (opener === '.') syntax = call('.', syntax, this.#atom());
      else syntax = opener === '(' ? call('()', syntax, ...this.#list(')')) : call('[]', syntax, ...this.#list(']'));
    }
    return syntax;
  }

  /** Keyword arguments, as in `Symbol('s0', integer=True)`, do not affect a value and are dropped. */
  #list(closer: string): Syntax[] {
    const items: Syntax[] = [];
    while (!this.#take(closer)) {
      const item = this.#expression();
      if (this.#take('=')) this.#expression();
      else items.push(item);
      if (this.#tokens.at(-1) !== closer) this.#expect(',');
    }
    return items;
  }

  #atom(): Syntax {
    if (this.#take('[')) return call('list', ...this.#list(']'));
    if (this.#take('(')) {
      const items = this.#list(')');
      return items.length === 1 ? (items[0] as Syntax) : call('list', ...items);
    }
    const token = this.#tokens.at(-1) ?? '';
    if (!/^(?:[\p{L}\d_]|['"].)/u.test(token)) throw this.#unexpected();
    this.#tokens.pop();
    if (/^\d/.test(token)) return { kind: 'number', value: Number(token) };
    if (/^['"]/.test(token)) return { kind: 'text', text: token.slice(1, -1).replace(/\\(['"\\])/g, '$1') };
    return { kind: 'name', text: token };
  }
}

/** Throws a plain Error that says what it could not read. */
export function parseSyntax(source: string): Syntax {
  return new Parser(source).whole();
}

/** The operands, if this is a call of that operator. */
export function operandsOf(syntax: Syntax | undefined, operator: string): readonly Syntax[] | undefined {
  return syntax?.kind === 'call' && syntax.operator === operator ? syntax.operands : undefined;
}

/** A name without its modules: `floor` for `math.floor`. */
export function lastName(syntax: Syntax | undefined): string | undefined {
  const last = operandsOf(syntax, '.')?.[1] ?? syntax;
  return last?.kind === 'name' ? last.text : undefined;
}
