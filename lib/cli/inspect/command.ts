import type { Command } from 'commander';
import type { PassReport, StateUse } from '../../bridge/descriptions.js';
import type { Format, ModelFormat } from '../../formats/common/contract.js';
import { identify } from '../../formats/identify.js';
import type { KnownTensor, Model, Type } from '../../index.js';
import { describeWrites } from '../../model/core/state.js';
import { Method } from '../../model/method.js';
import { TorchError } from '../../support/errors.js';
import { formatShape } from '../../support/text.js';
import { exampleOf, sourceOf } from '../example.js';
import { addOpLibraryOption, type ModelFlags, readingOptions, withModel } from '../model-options.js';
import { print, printable, printJson, table } from '../output.js';
import { jsonPieces } from '../run/result-line.js';
import { literal } from '../types/names.js';

interface MethodReport {
  name: string;
  signature: string;
  parameters?: { name: string; type: Type; default?: unknown }[];
  returns?: Type;
  tensors?: Record<string, KnownTensor>;
  /** The ranges of dynamic sizes, which of them must be equal, and any other constraints on them. */
  sizes?: string[];
  /** A JavaScript expression, in which `model` is the loaded model. */
  example?: string;
  guesses?: string[];
  stateful?: boolean;
  passes?: PassReport[];
}

interface Report {
  file: string;
  format: ModelFormat;
  parameterCount?: number;
  /** The model is made for `generator`, which calls its methods. */
  generates?: boolean;
  stateful?: boolean;
  /** The methods that write state, and the attributes that they write. */
  state?: Pick<StateUse, 'method' | 'writes'>[];
  methods: MethodReport[];
  /** Sizes in bytes, by name. */
  extraFiles: Record<string, number>;
  operators: string[];
  /** Why the model could not be loaded. */
  problem?: string;
}

const LINE_WIDTH = 100;

const toJson = (value: unknown) => (value === undefined ? value : JSON.parse([...jsonPieces(value, false)].join('')));

function reportMethod(model: Model, name: string): MethodReport {
  const method = model.method(name);
  const { signature, tensors } = method;
  const { args, guesses, madeUp } = exampleOf(method);
  const callee = name === 'forward' ? 'model.forward' : `model.method(${literal(name)}).call`;
  return {
    name,
    signature: String(signature),
    parameters: signature.parameters.map((each) => ({ ...each, default: toJson(each.default) })),
    returns: signature.returns,
    tensors,
    sizes: Method.invokerOf(method).describeSizes(),
    example: `await ${callee}(${args.map(sourceOf).join(', ')})`,
    guesses: [...guesses, ...madeUp],
    stateful: method.stateful,
    passes: method.passes(),
  };
}

/** A manifest that cannot be read must not hide the rest of the report. Code that needs it reports the error. */
function isDecoder(model: Model): boolean {
  try {
    return Boolean(model.manifest.get('generation'));
  } catch {
    return false;
  }
}

function reportModel(file: string, model: Model): Report {
  const { format, parameters, operators, writers } = model.describe();
  const state = writers.map(({ method, writes }) => ({ method, writes }));
  const methods = model.methods.map((name) => reportMethod(model, name));
  const extraFiles = Object.fromEntries(Object.entries(model.extraFiles).map(([name, data]) => [name, data.length]));
  return {
    file,
    format: format.name,
    parameterCount: parameters,
    ...(isDecoder(model) && { generates: true }),
    stateful: model.stateful,
    state,
    methods,
    extraFiles,
    operators,
  };
}

async function inspect(file: string, format: Format, flags: ModelFlags): Promise<Report> {
  try {
    return await withModel(file, { ...readingOptions(flags), optimize: true }, async (model) =>
      reportModel(file, model),
    );
  } catch (error) {
    const fileIsSound = error instanceof TorchError && /OPERATOR|RUNTIME/.test(error.code);
    if (!fileIsSound || !format.summarise) throw error;
    return {
      file,
      format: format.name,
      ...format.summarise(file),
      problem: error.message.replace('in opLibraries', 'in --op-library'),
    };
  }
}

function wrapped(words: string[]): string[] {
  return words.join(' ').match(new RegExp(`\\S.{0,${LINE_WIDTH}}(?= |$)|\\S+`, 'g')) ?? [];
}

function passLines(passes: PassReport[]): string[] {
  const done = passes.filter(({ changes }) => changes > 0).map(({ name, changes }) => `${name} ${changes}`);
  const failed = passes.filter(({ failure }) => failure !== null);
  return [
    ...(done.length > 0 ? [`// Changes by the optimiser: ${done.join(', ')}`] : []),
    ...failed.map(({ name, failure }) => `// The pass ${name} failed, and is left out: ${failure}`),
  ];
}

function methodLines({
  signature,
  tensors = {},
  sizes = [],
  guesses = [],
  example,
  passes = [],
}: MethodReport): string[] {
  const known = Object.entries(tensors).map(([path, { dtype = '', shape, example }]) => [
    path,
    dtype,
    shape ? formatShape(shape) : '',
    example ? 'as traced' : '',
  ]);
  const warning = guesses.length > 0 ? [`// Not stored in the file, so guessed: ${guesses.join(', ')}`] : [];
  const details = [
    ...table(known),
    ...sizes.map((line) => `// ${line}`),
    ...passLines(passes),
    ...warning,
    ...(example ? [`const result = ${example};`] : []),
  ];
  return ['', signature, ...details.map((line) => `  ${line}`)];
}

function textOf(
  format: Format,
  { file, parameterCount, generates, state = [], methods, extraFiles, operators, problem }: Report,
): string {
  const extras = Object.entries(extraFiles).map(([name, bytes]) => `${name} (${bytes} bytes)`);
  const facts = [
    ['File', file],
    ['Format', format.title],
    ...(parameterCount === undefined ? [] : [['Parameters', parameterCount.toLocaleString('en-US')]]),
    ...(generates
      ? [['Generates', 'forward is one step: use generator(model) from libtorch-node/generate, or serve it']]
      : []),
    ...(state.length > 0
      ? [['State', 'calls change the model, so those below run in order and are never batched']]
      : []),
    ...state.map((use) => ['', describeWrites(use)]),
    ['Extra files', extras.join(', ') || 'none'],
    ...wrapped(operators).map((line, index) => [index === 0 ? 'Operators' : '', line]),
  ];
  const opening = ['import { load, tensor } from "libtorch-node";', `const model = await load(${literal(file)});`];
  const ending = problem === undefined ? [] : ['', `The model cannot be loaded. ${problem}`];
  const lines = [...table(facts), ...(problem ? [] : ['', ...opening]), ...methods.flatMap(methodLines), ...ending];
  return printable(lines.join('\n'));
}

export function addInspectCommand(program: Command): void {
  const command = program
    .command('inspect')
    .description('show what a model takes, returns and needs, with a call to paste')
    .argument('<model>', 'the model file')
    .option('--json', 'print the report as JSON');
  addOpLibraryOption(command).action(async (file: string, flags: ModelFlags & { json?: boolean }) => {
    const { format } = identify(file);
    const report = await inspect(file, format, flags);
    if (report.problem !== undefined) process.exitCode = 1;
    await (flags.json ? printJson(report) : print(textOf(format, report)));
  });
}
