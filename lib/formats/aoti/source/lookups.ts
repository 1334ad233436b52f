import { parseExpression } from './expression.js';
import { type KernelCall, kernelCalls, linesOf } from './kernel-text.js';
import type { Lookup } from './lookup.js';
import { findTritonLookups } from './triton.js';
import type { Wrapper } from './wrapper.js';

/** Where a kernel reads the elements of one of its arguments. */
interface CpuLoad {
  readonly pointer: string;
  readonly offset: string;
  readonly loops: readonly (readonly string[])[];
  /** `wrapped` is `negative ? shifted : plain`, which counts negative indices from the end. */
  readonly form: 'plain' | 'negative' | 'shifted' | 'wrapped';
}

const LOAD = /^(?:tmpbuf\[\w+\] = )?(in_ptr\d+)\[(.*)\];$|^[\w:<>,]+::loadu\((in_ptr\d+) \+ (.*?\))(?:, .*)?\);$/;
const COPY = /^(?:tmpbuf\[\w+\] = )?(?:[\w:]+<int64_t[\w,]*>\()?(tmp\d+)(?:\[\w+\])?\)?;$|^(tmp\d+)\.store\(tmpbuf/;
const NEGATIVE = /^(?:[\w:<>,]+\()?(tmp\d+) < (?:0|tmp\d+)\)?;$/;
const SHIFTED = /^(?:\w+\()?(tmp\d+) \+ tmp\d+\)?;$/;
const CHOICE = /^(tmp\d+) \? (tmp\d+) : (tmp\d+);$|::blendv\((tmp\d+), (tmp\d+), (tmp\d+)/;

/** The load that a statement's value comes from, if the statement only loads, copies or wraps an index. */
function propagateRead(code: string, reads: Map<string, CpuLoad>, loops: CpuLoad['loops']): CpuLoad | undefined {
  const operands = (pattern: RegExp) => pattern.exec(code)?.slice(1).filter(Boolean) ?? [];
  const sources = (pattern: RegExp) => operands(pattern).map((name) => reads.get(name));
  const [pointer, offset] = operands(LOAD);
  // A vector load reads the elements of the loop's next iterations, so the first lane's offset represents all lanes.
  if (pointer && offset) return { pointer, offset: offset.replace(/\bx\d+_inner\b/g, '0'), loops, form: 'plain' };
  const [[copied], [compared], [shifted], choices] = [
    sources(COPY),
    sources(NEGATIVE),
    sources(SHIFTED),
    sources(CHOICE),
  ];
  if (compared?.form === 'plain') return { ...compared, form: 'negative' };
  if (shifted?.form === 'plain') return { ...shifted, form: 'shifted' };
  const forms = choices.map((each) => each?.form).sort();
  return choices[0] && forms.join() === 'negative,plain,shifted' ? { ...choices[0], form: 'wrapped' } : copied;
}

/** The loads that a kernel checks against a bound, each with that bound. */
function checkedReads(kernel: string): [CpuLoad, string][] {
  const found = new Map<string, [CpuLoad, string]>();
  const reads = new Map<string, CpuLoad>();
  let target = '';
  for (const { line, isMasked, loops } of linesOf(kernel)) {
    const [, name, code = line] = /^auto (tmp\d+) =\s*(.*)/.exec(line) ?? [];
    if (name) {
      target = name;
      reads.delete(name);
    }
    if (isMasked) continue;
    if (name || /^tmpbuf\[|\.store\(tmpbuf\./.test(line)) {
      const read = propagateRead(code, reads, loops());
      if (read) reads.set(target, read);
      else reads.delete(target);
    }
    const [, index = '', bound] = /"index out of bounds: (?:0 <= )?(tmp\d+) < (.*)"\);$/.exec(line) ?? [];
    const read = reads.get(index);
    if (bound && (read?.form === 'plain' || read?.form === 'wrapped'))
      found.set(JSON.stringify([read, bound]), [read, bound]);
  }
  return [...found.values()];
}

function lookupsOfCall({ inputs, body }: Wrapper, call: KernelCall, [read, bound]: [CpuLoad, string]): Lookup[] {
  const input = inputs.findIndex(({ name }) => name === call.tensors.get(read.pointer));
  const { name, dtype } = inputs[input] ?? {};
  const rewritten = new RegExp(`\\((?!const )\\w+\\*\\)\\(${name}\\.`).test(body);
  if (!dtype?.includes('int') || rewritten) return [];
  try {
    const sizes = call.sizes();
    const loops = read.loops
      .filter(([each]) => new RegExp(`\\b${each}\\b`).test(read.offset))
      .map(([each = '', from = '', to = '']) => ({ name: each, from: parseExpression(from), to: parseExpression(to) }));
    const [offset, count] = [parseExpression(read.offset), parseExpression(bound)];
    return [{ input, sizes, loops, offset, count, wraps: read.form === 'wrapped' }];
  } catch {
    // If the arithmetic is not understood, only the kernel itself checks the index.
    return [];
  }
}

/**
 * A kernel throws on an index that is out of range, and a throw inside an OpenMP loop aborts the process. So indices
 * that come straight from an input, as token ids do, are found in the kernels' source and checked before the call.
 * `unchecked` lists the integer inputs of each kernel that may throw but in which no lookup was recognised.
 */
export function findLookups(wrapper: Wrapper, kernels: string): { lookups: Lookup[]; unchecked: Set<number> } {
  const { lookups, unchecked } = findTritonLookups(wrapper);
  const suspects = new Set(unchecked);
  const integersIn = (call: string) =>
    [...wrapper.inputs.entries()].filter(([, { name, dtype }]) => dtype.includes('int') && call.includes(`(${name}.`));
  for (const call of kernelCalls(wrapper.body, kernels)) {
    const { source } = call;
    if (source !== undefined && !/out of bounds|TORCH_CHECK|throw /.test(source)) continue;
    const reads = source !== undefined && !call.isNested ? checkedReads(source) : [];
    const found = reads.flatMap((read) => lookupsOfCall(wrapper, call, read));
    lookups.push(...found);
    if (found.length === 0) for (const [input] of integersIn(call.argumentText)) suspects.add(input);
  }
  return { lookups, unchecked: suspects };
}
