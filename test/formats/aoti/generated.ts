// Text in the form of Inductor's generated C++, for faults and forms that the real packages of test/real lack.

export const leaf = { type: null, context: null, children_spec: [] };

export function node(type: string, children: unknown[], context: unknown = null) {
  return { type, context: JSON.stringify(context), children_spec: children };
}

export function call(positional: unknown[], named: Record<string, unknown> = {}) {
  const keywords = node('builtins.dict', Object.values(named), Object.keys(named));
  return node('builtins.tuple', [node('builtins.tuple', positional), keywords]);
}

export interface Input {
  name: string;
  dtype?: string;
  /** A size, or the range of a dynamic one. */
  axes: (number | [number, number])[];
}

function checks({ name, dtype = 'float32', axes }: Input, index: number): string {
  const lines = axes.map((axis, at) =>
    Array.isArray(axis)
      ? `if (${name}_size[${at}] < ${axis[0]}) {}\nif (${name}_size[${at}] > ${axis[1]}) {}`
      : `if (${axis} != ${name}_size[${at}]) {}`,
  );
  return `AOTI_NOINLINE static void check_input_${index}() {
    int32_t ${name}_expected_dtype = aoti_torch_dtype_${dtype}();
    ${lines.join('\n')}\n}`;
}

export function wrapper({
  inputs,
  takes = call(inputs.map(() => leaf)),
  returns = leaf,
  head = '',
  symbols = '',
  body = '',
}) {
  return `${inputs.map(({ name }, index) => `inputs_info_[${index}].name = "${name}";`).join('\n')}
    ${head}
    std::move(cubin_dir), true)
    in_spec_ = R"(${JSON.stringify([1, takes])})";
    out_spec_ = R"(${JSON.stringify([1, returns])})";
${inputs.map(checks).join('\n')}
AOTI_NOINLINE static void __check_inputs_outputs() {}
void AOTInductorModel::run_impl() {
    ${inputs.map(({ name }, index) => `auto ${name} = std::move(inputs[${index}]);`).join('\n')}
    ${symbols}
    inputs.clear();
    ${body}
    output_handles[0] = buf0.release();
} // AOTInductorModel::run_impl`;
}
