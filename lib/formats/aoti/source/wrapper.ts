import { type DType, isDType } from '../../../values/tensor/dtypes.js';
import { type Expression, parseExpression, parseExpressions } from './expression.js';
import { captures } from './text.js';
import { readWeights, type Weights } from './weights.js';

export interface Axis {
  min: number;
  max: number;
}

export interface CompiledInput {
  /** Its name in the generated code, as in `arg3_1`. */
  name: string;
  dtype: DType;
  axes: Axis[];
  /** A package for a GPU may take some inputs on the CPU. */
  isOnHost: boolean;
  /** The expected size of each axis. Absent if no code reads the input. */
  sizes?: Expression[];
  /** The expected strides. Absent if the input is row-major. */
  strides?: Expression[];
}

/** What is read from a package's generated C++, the only part of a package that describes its inputs. */
export interface Wrapper extends Weights {
  inSpec: string;
  outSpec: string;
  inputs: CompiledInput[];
  /** The size variables, in the order in which the code computes them. */
  symbols: [name: string, value: Expression][];
  /** The positions of the results that are not None. */
  outputs: Set<number>;
  holdsWeights: boolean;
  source: string;
  /** The code of one call. */
  body: string;
}

function between(text: string, start: RegExp, end: string, what: string): string {
  const match = start.exec(text);
  const from = match ? match.index + match[0].length : -1;
  const to = match ? text.indexOf(end, from) : -1;
  if (to < 0) throw new Error(`its generated code has no ${what}`);
  return text.slice(from, to);
}

/** Reads a call spec. A long spec is split over several string literals. */
function readSpec(source: string, name: string): string {
  const literals = between(source, new RegExp(`\\b${name} =\\s*R"\\(`), ')";', 'call spec');
  return literals.split(/\)"\s*\n\s*R"\(/).join('');
}

function readAxes(checks: string, name: string): Axis[] {
  const axes: Axis[] = [];
  const axis = (index = '') => {
    while (axes.length <= Math.min(Number(index), 64)) axes.push({ min: 0, max: Number.POSITIVE_INFINITY });
    return axes[Number(index)] as Axis;
  };
  for (const [index] of captures(checks, `${name}_stride\\[(\\d+)\\]`)) axis(index);
  for (const [size, index] of captures(checks, `if \\((\\d+) != ${name}_size\\[(\\d+)\\]`)) {
    Object.assign(axis(index), { min: Number(size), max: Number(size) });
  }
  for (const [index, relation, bound] of captures(checks, `if \\(${name}_size\\[(\\d+)\\] ([<>]) (\\d+)`)) {
    axis(index)[relation === '<' ? 'min' : 'max'] = Number(bound);
  }
  return axes;
}

function readInput(source: string, body: string, name: string, index: number): CompiledInput {
  const checks = between(source, new RegExp(`void check_input_${index}\\(`), 'AOTI_NOINLINE', 'input checks');
  const dtype = /_expected_dtype = aoti_torch_dtype_(\w+)\(/.exec(checks)?.[1];
  if (!isDType(dtype)) throw new Error(`it takes a tensor of ${dtype}, which JavaScript cannot make`);
  const input: CompiledInput = {
    name,
    dtype,
    axes: readAxes(checks, name),
    isOnHost: /_expected_device_type = 0;/.test(checks),
  };
  const compared = captures(checks, `if \\(.*\\b${name}_size\\b`).length;
  if (
    compared !== captures(checks, `if \\((\\d+ != ${name}_size\\[\\d+\\]|${name}_size\\[\\d+\\] [<>] \\d+)\\)`).length
  ) {
    throw new Error('it checks the sizes of an input in an unknown way');
  }
  const [sizes, strides] = captures(body, `assert_size_stride\\(${name}, \\{(.*?)\\}, \\{(.*?)\\}`)[0] ?? [];
  if (sizes !== undefined && strides !== undefined) {
    input.sizes = parseExpressions(sizes);
    input.strides = parseExpressions(strides);
    while (input.axes.length < input.sizes.length) input.axes.push({ min: 0, max: Number.POSITIVE_INFINITY });
    return input;
  }
  const stated = captures(checks, `if \\((\\d+) != ${name}_stride\\[(\\d+)\\]`);
  if (stated.length === input.axes.length) {
    return { ...input, strides: stated.map(([stride = '']) => parseExpression(stride)) };
  }
  for (const [stride, axis] of stated) {
    const inner = input.axes.slice(Number(axis) + 1).reduce((count, { min }) => count * min, 1);
    if (inner !== Number(stride) && isRead(body, name)) throw new Error('it does not say how an input is laid out');
  }
  return input;
}

function isRead(body: string, name: string): boolean {
  return new RegExp(`\\b${name}\\b(?!\\.reset)`).test(body);
}

/** For code without size assertions: a dynamic axis that defines no symbol must equal the one symbol with its range. */
function inferSizes(inputs: CompiledInput[], preamble: string, body: string): void {
  const free = inputs.flatMap(({ name, axes }) =>
    axes.flatMap((axis, index) => {
      const key = `${name}_size[${index}]`;
      return preamble.includes(`= ${key};`) ? [{ key, ...axis }] : [];
    }),
  );
  for (const input of inputs) {
    if (input.sizes || !isRead(body, input.name)) continue;
    input.sizes = input.axes.map(({ min, max }, index) => {
      const own = `${input.name}_size[${index}]`;
      if (min === max || free.some(({ key }) => key === own)) return parseExpression(own);
      const [match, another] = free.filter((each) => each.min === min && each.max === max);
      if (!match || another) throw new Error('it does not say which sizes of its inputs must agree');
      return parseExpression(match.key);
    });
  }
}

/** Throws a plain Error that says what it could not read. */
export function readWrapper(text: string): Wrapper {
  const source = text.replaceAll('\r\n', '\n');
  const call = between(source, /^\s*void \w+::run_impl\(/m, '::run_impl', 'entry point');
  const [preamble = '', ...rest] = call.split('inputs.clear();');
  const body = rest.join('');
  const inputs = captures(source, /inputs_info_\[\d+\]\.name = "(\w+)"/).map(([name = ''], index) =>
    readInput(source, body, name, index),
  );
  if (body === '') throw new Error('its generated code has an unknown form');
  // If the generated code changes its form, the patterns above match nothing. That must not be read as having no
  // inputs.
  if (inputs.length !== captures(preamble, /\binputs\[\d+\]/).length)
    throw new Error('it does not say what its inputs are');
  const outputs = new Set(captures(body, /output_handles\[(\d+)\]/).map(Number));
  if (outputs.size === 0) throw new Error('it does not say what its results are');
  const embeds = /std::move\(cubin_dir\)(?:,\s*(true|false))?\)/.exec(source);
  if (!embeds) throw new Error('it does not say where its weights are');
  inferSizes(inputs, preamble, body);
  return {
    inSpec: readSpec(source, 'in_spec_'),
    outSpec: readSpec(source, 'out_spec_'),
    inputs,
    symbols: captures(preamble, /\bint64_t (\w+) = (.*);/).map(([name = '', value = '']) => [
      name,
      parseExpression(value),
    ]),
    outputs,
    holdsWeights: embeds[1] !== 'false',
    source,
    body,
    ...readWeights(source, body),
  };
}
