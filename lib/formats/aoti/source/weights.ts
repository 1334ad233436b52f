import { captures } from './text.js';

export interface Weights {
  /** How many of the module's parameters and buffers the package keeps. */
  weightCount: number;
  weightBytes: number;
  /** The tensors that a call writes, or may write. */
  state: string[];
}

/** Functions that return their first argument, or a view of it. */
const PASSES_ON = /^(wrap_with_raii_handle_if_needed|reinterpret_tensor_wrapper|RAIIAtenTensorHandle)$/;

/** Given the text that precedes an argument, finds the call that takes the argument, and the argument's position. */
function enclosingCall(before: string): { name: string; position: number } | undefined {
  let [depth, position] = [0, 0];
  for (let at = before.length - 1; at >= 0; at--) {
    const letter = before[at] as string;
    if (')}'.includes(letter)) depth++;
    if (letter === ',' && depth === 0) position++;
    if (!'({'.includes(letter) || depth-- > 0) continue;
    const name = /\w*$/.exec(before.slice(0, at))?.[0] ?? '';
    return PASSES_ON.test(name) ? enclosingCall(before.slice(0, at - name.length)) : { name, position };
  }
  return undefined;
}

/** Classifies one use of a tensor's name by the text before and after it on the line. */
function useOf(source: string, before: string, after: string): 'reads' | 'writes' | 'unknown' {
  // A CPU kernel takes what it writes as a pointer that is not const.
  const pointer = /\((const )?[\w:]+\*\)\((?:\w+\()*$/.exec(before);
  if (pointer && after.includes('.data_ptr')) return pointer[1] ? 'reads' : 'writes';
  const call = enclosingCall(before);
  if (!call || call.name.includes('proxy_executor')) return 'unknown';
  // The name of an operator that writes ends in `_` or `_out`, and its first argument is the tensor that it writes.
  if (call.name.startsWith('aoti_torch_'))
    return call.position === 0 && /_(out)?$/.test(call.name) ? 'writes' : 'reads';
  // A GPU kernel's launcher names its inputs `in_ptrN` and its outputs `out_ptrN` or `in_out_ptrN`.
  const parameters = call.name && new RegExp(`\\bvoid ${call.name}\\(([^)]*)\\)`).exec(source)?.[1];
  const parameter = parameters?.split(',')[call.position] ?? '';
  if (/\bin_ptr\d+\s*$/.test(parameter)) return 'reads';
  return /out_ptr\d+\s*$/.test(parameter) ? 'writes' : 'unknown';
}

function usesOf(source: string, body: string, name: string): ReturnType<typeof useOf>[] {
  return Array.from(body.matchAll(new RegExp(`\\b${name}\\b`, 'g')), ({ index: at }) => {
    const line = [body.lastIndexOf('\n', at) + 1, body.indexOf('\n', at)];
    return useOf(source, body.slice(line[0], at), body.slice(at, line[1]));
  });
}

export function isWritten(source: string, body: string, name: string): boolean {
  return usesOf(source, body, name).includes('writes');
}

/**
 * A buffer counts as state unless every use of it is known to be a read. A parameter counts only if a use is known to
 * be a write, because exported models rarely write their parameters.
 */
export function readWeights(source: string, body: string): Weights {
  const field = (name: string, value: string) =>
    new Map(captures(source, `constants_info_\\[(\\d+)\\]\\.${name} = ${value}`) as [string, string][]);
  const [names, paths, kinds] = [
    field('name', '"(\\w+)"'),
    field('original_fqn', '"(.*)"'),
    field('type', '.*::(\\w+)\\)'),
  ];
  const used = captures(source, /constants_->at\((\d+)\)/).flat();
  if ([...used, ...names.keys()].some((index) => !names.has(index) || !paths.has(index))) {
    throw new Error('it does not say what its weights are');
  }
  const isState = ([index, name]: [string, string]) => {
    const uses = usesOf(source, body, name);
    const isTrusted = /^(Parameter|FoldedConstant)$/.test(kinds.get(index) ?? '');
    return uses.includes('writes') || (!isTrusted && uses.includes('unknown'));
  };
  const own = [...kinds].filter(([, kind]) => kind === 'Parameter' || kind === 'Buffer');
  return {
    weightCount: new Set(own.map(([index]) => paths.get(index))).size,
    weightBytes: [...field('data_size', '(\\d+)').values()].reduce((sum, bytes) => sum + Number(bytes), 0),
    state: [...names].filter(isState).map(([index]) => paths.get(index) as string),
  };
}
