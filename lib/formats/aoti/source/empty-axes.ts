// The compiler assumes that every dynamic size is at least 2, so the code for `x[:, -1]` reads that element even if the
// axis is empty. An empty axis is usually safe, because loops over it never run. This file finds the unsafe cases.
import { parseExpression, parseExpressions, type Sizes } from './expression.js';
import { type KernelCall, kernelCalls, linesOf } from './kernel-text.js';
import { captures } from './text.js';
import type { Wrapper } from './wrapper.js';

const ACCESS = /\b((?:in_out|in|out)_ptr\d+)(?:\[| \+ )static_cast<int64_t>(\(.*)/;

/** The text up to the parenthesis that matches its opening one. */
function firstGroup(text: string): string {
  let depth = 0;
  const end = [...text].findIndex((each) => {
    depth += Number(each === '(') - Number(each === ')');
    return depth === 0;
  });
  return text.slice(0, end + 1);
}

/** Follows the code to compute its derived sizes, and to find the names of the tensors that have no elements. */
function propagateSizes(body: string, known: Sizes, emptyInputs: readonly string[]) {
  const sizes = new Map(known);
  const empty = new Set(emptyInputs);
  const hasZero = (list: string) => parseExpressions(list).some((size) => size(sizes) === 0);
  const arrays = new Map(
    captures(body, /int64_t (int_array_\d+)\[\] ?= \{(.*)\};/).map(([name, list]) => [name, list]),
  );
  for (const line of body.split('\n')) {
    const [, symbol, value] = /^\s*(?:int64_t|auto) (p?s\d+) = (.*);/.exec(line) ?? [];
    if (symbol && value) sizes.set(symbol, parseExpression(value)(sizes));
    const made =
      /empty_strided\(\d+, (?<array>\w+),.*&(?<name>\w+)_handle|auto (?<view>\w+) = .*?, \d+, (?<shape>int_array_\d+)/.exec(
        line,
      )?.groups;
    if (made && hasZero(arrays.get(made.array ?? made.shape) ?? '')) empty.add((made.name ?? made.view) as string);
    const [, asserted, list] = /assert_size_stride\((\w+), \{(.*?)\}/.exec(line) ?? [];
    if (asserted && list && hasZero(list)) empty.add(asserted);
    const [, reused, original = ''] = /auto (\w+) = (?:std::move\()?(\w+)\)?;/.exec(line) ?? [];
    if (reused && empty.has(original)) empty.add(reused);
  }
  return { sizes, empty };
}

/**
 * Whether the first iteration of each loop that runs stays within its tensors. A division by zero counts as outside.
 */
function staysInside(call: KernelCall, sizes: Sizes, empty: ReadonlySet<string>): boolean {
  if (call.source === undefined) return false;
  const scope = new Map(call.sizes().map(([name, value]) => [name, value(sizes)]));
  for (const { line, isMasked, loops } of linesOf(call.source)) {
    const [, pointer = '', offset] = ACCESS.exec(line) ?? [];
    if (isMasked || offset === undefined) continue;
    const runs = loops().every(([name = '', from = '', to = '']) => {
      scope.set(name, parseExpression(from)(scope));
      return !((scope.get(name) as number) >= parseExpression(to)(scope));
    });
    if (!runs) continue;
    // The kernel itself checks an index that comes from tensor data, so such an index counts as 0 here.
    const first = parseExpression(firstGroup(offset).replace(/\b(tmp\d+|x\d+_inner)\b/g, '0'))(scope);
    if (empty.has(call.tensors.get(pointer) ?? '') || !Number.isFinite(first) || first < 0) return false;
  }
  return true;
}

/** Whether the compiled code is safe with these sizes, some of which are 0. False for code that cannot be analysed. */
export function runsWithEmptyAxes(
  { body }: Wrapper,
  kernels: string,
  known: Sizes,
  emptyInputs: readonly string[],
): boolean {
  if (body.includes('call_triton_')) return false;
  try {
    const { sizes, empty } = propagateSizes(body, known, emptyInputs);
    return kernelCalls(body, kernels).every((call) => staysInside(call, sizes, empty));
  } catch {
    return false;
  }
}
