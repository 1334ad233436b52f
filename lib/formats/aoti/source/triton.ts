// Finds the lookups of a package for a GPU. The generated C++ holds each Triton kernel's source in a comment.
import { type Expression, parseExpression } from './expression.js';
import type { Lookup, Loop } from './lookup.js';
import { captures } from './text.js';
import { isWritten } from './weights.js';
import type { Wrapper } from './wrapper.js';

interface TritonLoad {
  readonly pointer: string;
  readonly offset: string;
  /** `wrapped` is `negative ? shifted : plain`, which counts negative indices from the end. */
  readonly form: 'plain' | 'negative' | 'shifted' | 'wrapped';
}

/** A load that is masked only by the loop bounds. */
const LOAD = /^tl\.load\((in_ptr\d+) \+ \((.*?)\), (?:None|\w+mask(?: & \w+mask)*)(?:, \w+=[^,]+)*\)$/;
/** One coordinate of a flat index, as in `x1 = ((xindex // 4) % 10)`. */
const DIGIT = /^\(*(\w+)index(?: \/\/ (\w+))?\)?(?: % (\w+)\))?$/;

function propagateRead(code: string, reads: ReadonlyMap<string, TritonLoad>): TritonLoad | undefined {
  const sources = (pattern: RegExp) => (pattern.exec(code)?.slice(1) ?? []).map((name) => reads.get(name));
  const [, pointer, offset] = LOAD.exec(code) ?? [];
  if (pointer && offset) return { pointer, offset, form: 'plain' };
  const [compared] = sources(/^(tmp\d+) < 0$/);
  const [shifted] = sources(/^(tmp\d+) \+ tmp\d+$/);
  const choices = sources(/^tl\.where\((tmp\d+), (tmp\d+), (tmp\d+)\)$/);
  if (compared?.form === 'plain') return { ...compared, form: 'negative' };
  if (shifted?.form === 'plain') return { ...shifted, form: 'shifted' };
  if (choices[0] && choices.map((each) => each?.form).join() === 'negative,shifted,plain')
    return { ...choices[0], form: 'wrapped' };
  return sources(/^(tmp\d+)\.to\(tl\.int64\)$/)[0];
}

/** The bound of each assertion in a kernel, and the load that it checks if the index comes straight from memory. */
function assertionsOf(kernel: string): { read: TritonLoad | undefined; bound: string }[] {
  const reads = new Map<string, TritonLoad>();
  return kernel.split('\n').flatMap((line) => {
    const [, name, code = ''] = /^\s*(tmp\d+) = (.*)/.exec(line) ?? [];
    const read = propagateRead(code, reads);
    if (name && read) reads.set(name, read);
    else if (name) reads.delete(name);
    if (!line.includes('tl.device_assert(')) return [];
    const [, index = '', bound = ''] =
      /\)(?: \| ~\([\w &]*mask\))?, "index out of bounds: 0 <= (tmp\d+) < (.*)"\)$/.exec(line) ?? [];
    const checked = /~\([^)]*tmp\d/.test(line) ? undefined : reads.get(index);
    return { read: checked?.form === 'plain' || checked?.form === 'wrapped' ? checked : undefined, bound };
  });
}

/** The loop that each variable of an offset stands for. Throws for one that is not understood. */
function loopsOf(kernel: string, offset: string): Loop[] {
  const definitionOf = (name: string) => new RegExp(`^\\s*${name} = (.*)`, 'm').exec(kernel)?.[1];
  return [...new Set(offset.match(/\b(?!ks)[a-z]\w*/g))].map((name) => {
    const [, axis, divisor = '1', modulus] = DIGIT.exec(definitionOf(name) ?? '') ?? [];
    if (!axis) throw new Error(`${name} is not understood`);
    const elements = definitionOf(`${axis}numel`) ?? `${axis}numel`;
    return { name, from: () => 0, to: parseExpression(modulus ?? `std::ceil(${elements} / ${divisor})`) };
  });
}

/** The value of each size parameter. An argument may be a variable that the line before the call defines. */
function sizesOf(body: string, parameters: readonly string[], given: readonly string[]): [string, Expression][] {
  return parameters.flatMap((parameter, index): [string, Expression][] => {
    if (!/^ks\d|numel$/.test(parameter)) return [];
    const argument = given[index] ?? '';
    const defined = captures(body, /\bint64_t (\w+) = (.*);/).find(([name]) => name === argument)?.[1];
    return [[parameter, parseExpression(defined ?? argument)]];
  });
}

/** `unchecked` has the integer inputs of each kernel that asserts something which the scan does not understand. */
export function findTritonLookups({ inputs, body, source }: Wrapper): { lookups: Lookup[]; unchecked: number[] } {
  const [lookups, unchecked]: [Lookup[], number[]] = [[], []];
  for (const [indent, name, argumentText = ''] of captures(body, /\n( +)call_(triton_\w+)\((.*)\);/)) {
    const integers = [...inputs.keys()].filter(
      (index) => inputs[index]?.dtype.includes('int') && new RegExp(`\\b${inputs[index]?.name}\\b`).test(argumentText),
    );
    if (integers.length === 0) continue;
    const [, head = '', kernel] = new RegExp(`\\bdef ${name}\\((.*?)\\):\\n(.*?)'''`, 's').exec(source) ?? [];
    try {
      if (kernel === undefined) throw new Error('the kernel has no source');
      const parameters = head.split(', ');
      const given = argumentText.split(/, (?![^(]*\))/);
      for (const { read, bound } of assertionsOf(kernel)) {
        const argument = given[parameters.indexOf(read?.pointer ?? '')];
        if (!read || indent?.length !== 4 || !/^\w+$/.test(argument ?? '')) throw new Error('the index is computed');
        const input = inputs.findIndex((each) => each.name === argument);
        // The indices come from a weight or from an earlier kernel's result, not from an input.
        if (input < 0) continue;
        if (isWritten(source, body, argument as string)) throw new Error('the ids change');
        lookups.push({
          input,
          sizes: sizesOf(body, parameters, given),
          loops: loopsOf(kernel, read.offset),
          offset: parseExpression(/^tl\.full\(\[[\w, ]*\], (\d+),/.exec(read.offset)?.[1] ?? read.offset),
          count: parseExpression(bound),
          wraps: read.form === 'wrapped',
        });
      }
    } catch {
      unchecked.push(...integers);
    }
  }
  return { lookups, unchecked };
}
