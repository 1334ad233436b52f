import { type Expression, parseExpressions } from './expression.js';
import { captures } from './text.js';

/** One call of a kernel in the code of a model. */
export interface KernelCall {
  /** Undefined for a kernel that has no C++ source, such as a GPU's. */
  readonly source: string | undefined;
  readonly argumentText: string;
  /** Whether the call is inside a branch or a loop. */
  readonly isNested: boolean;
  /** The tensor that each pointer parameter is given, by name. */
  readonly tensors: ReadonlyMap<string, string>;
  /** The kernel's size parameters and their values. Throws if their arithmetic is not understood. */
  sizes(): (readonly [name: string, value: Expression])[];
}

export function kernelCalls(body: string, kernels: string): KernelCall[] {
  const sources = new Map(kernels.split(/^extern "C"/m).map((each) => [/^[^(]*?(\w+)\(/.exec(each)?.[1], each]));
  return captures(body, /\n( +)(\w+)\((.*\.data_ptr\(\).*)\);/).map(([indent, name = '', argumentText = '']) => {
    const source = sources.get(name);
    const parameters = captures(/\(([^)]*)\)/.exec(source ?? '')?.[1] ?? '', /(\w+)(?:,|$)/).flat();
    const pointers = captures(argumentText, /\*\)\((\w+)\.data_ptr\(\)\)/).flat();
    return {
      source,
      argumentText,
      isNested: indent?.length !== 4,
      tensors: new Map(pointers.map((tensor, index) => [parameters[index] ?? '', tensor])),
      sizes: () =>
        parseExpressions(argumentText.replace(/.*data_ptr\(\)\),?/, '')).map(
          (value, index) => [parameters[pointers.length + index] ?? '', value] as const,
        ),
    };
  });
}

export interface KernelLine {
  readonly line: string;
  /** Whether the line is under a mask, and so runs only for some elements. */
  readonly isMasked: boolean;
  /** The variable, start and end of each loop around the line, outermost first. */
  loops(): string[][];
}

export function* linesOf(kernel: string): Generator<KernelLine> {
  // The line that opened each block that the scan is in.
  const blocks: string[] = [];
  let previous = '';
  for (const line of kernel.split('\n').map((each) => each.trim())) {
    if (line === '{') blocks.push(previous);
    if (line === '}') blocks.pop();
    previous = line;
    yield {
      line,
      isMasked: blocks.some((opening) => opening.endsWith('= [&]')),
      loops: () => captures(blocks.join('\n'), /for\(int64_t (x\d+)=(.*); x\d+<(.*); /),
    };
  }
}
