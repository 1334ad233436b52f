import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { type Command, Option } from 'commander';
import { toleranceFor } from '../../examples/precision.js';
import { firstFailure, replay } from '../../examples/replay.js';
import { parseExamples } from '../../examples/stored.js';
import { type LoadOptions, runtime } from '../../index.js';
import { runChild } from '../../install/child.js';
import { megabytes, say } from '../../install/progress.js';
import { PACKAGE_ROOT } from '../../runtime/platform.js';
import { TorchError } from '../../support/errors.js';
import { messageOf } from '../../support/text.js';
import { withModel } from '../model-options.js';
import { print } from '../output.js';
import { managedPython, usersPython } from './environment.js';
import { describeRounding } from './rounding.js';
import { parseTask, TASKS } from './tasks.js';

const DTYPES = ['float32', 'float16', 'bfloat16'] as const;
/** A file of the user's, and the function in it that builds the model. */
const OWN_MODEL = /^(.+\.py)(?::(.*))?$/s;

interface ExportFlags {
  task?: string;
  out?: string;
  dtype: (typeof DTYPES)[number];
  quantize?: LoadOptions['quantize'];
  revision?: string;
  python?: string;
  yes?: boolean;
  tokenizer: boolean;
  examples: boolean;
  trustRemoteCode?: boolean;
  verbose?: boolean;
}

/** As python/export.py writes it. */
interface ScriptFailure {
  message: string;
  /** The package that the interpreter lacks. */
  missing?: string;
}

async function runScript(python: string, name: string, flags: ExportFlags, folder: string, firstWay?: string) {
  const { task, dtype, quantize, revision, trustRemoteCode, verbose, tokenizer, examples } = flags;
  const [, file, builder = 'build'] = OWN_MODEL.exec(name) ?? [];
  const values = Object.entries({
    ...(file ? { file, builder, 'first-way': firstWay } : { name }),
    folder,
    task,
    dtype,
    quantize,
    revision,
  });
  const switches = Object.entries({
    'trust-remote-code': trustRemoteCode,
    verbose,
    'no-tokenizer': !tokenizer,
    'no-examples': !examples,
  });
  const args = [
    // With the equals sign, a value that begins with a dash stays a value.
    ...values.flatMap(([option, value]) => (value === undefined ? [] : `--${option}=${value}`)),
    ...switches.flatMap(([option, isOn]) => (isOn ? `--${option}` : [])),
  ];
  const env = { ...(!process.stderr.isTTY && { HF_HUB_DISABLE_PROGRESS_BARS: '1' }), ...process.env };
  const script = join(PACKAGE_ROOT, 'python', 'export.py');
  const report = join(folder, 'failure.json');
  for (const left of ['failure.json', 'examples.json', 'next-way']) rmSync(join(folder, left), { force: true });
  const { ok, stderr } = await runChild(python, ['-B', script, ...args], { stdio: ['ignore', 2, 2], env });
  if (ok && existsSync(join(folder, 'examples.json'))) return undefined;
  if (existsSync(report)) return JSON.parse(readFileSync(report, 'utf8')) as ScriptFailure;
  const fix = stderr.includes('SIGKILL') ? 'It may have run out of memory.' : 'Is it Python 3.10 or later?';
  return { message: `${python} did not finish the export. ${stderr.trim() ? `${stderr.trim()}. ` : ''}${fix}` };
}

async function makeArchive(name: string, flags: ExportFlags, folder: string, firstWay?: string): Promise<void> {
  // It also finds a missing LibTorch, before minutes are spent.
  const version = runtime().libtorch;
  // A model of the user's own imports the user's packages.
  const python = flags.python ?? (OWN_MODEL.test(name) ? await usersPython() : undefined);
  const attempt = async (needsTimm: boolean): Promise<ScriptFailure | undefined> =>
    runScript(python ?? (await managedPython(version, needsTimm, flags.yes ?? false)), name, flags, folder, firstWay);
  let failure = await attempt(false);
  if (failure?.missing === 'timm' && !python) failure = await attempt(true);
  if (!failure) return;
  const other = OWN_MODEL.test(name) ? 'give --python another interpreter' : 'leave --python out';
  const fix = failure.missing && python ? ` Install it with pip, or ${other}.` : '';
  throw new TorchError(failure.missing ? 'ERR_TORCH_RUNTIME' : 'ERR_TORCH_ARGUMENT', `${failure.message}${fix}`);
}

/** `problem` says why the file cannot be kept. */
async function compare(
  folder: string,
  { dtype, quantize }: ExportFlags,
): Promise<{ problem?: string; isScript: boolean }> {
  say('Comparing the file with the model');
  const examples = parseExamples(readFileSync(join(folder, 'examples.json'), 'utf8'));
  const file = join(folder, 'model.pt2');
  let isScript = false;
  // With `dtype`, quantised weights are expanded, so the file must match the model that has the same rounded weights.
  const problem = await withModel(file, { device: 'cpu', ...(quantize && { dtype }) }, async (model) => {
    isScript = model.describe().format.name === 'torchscript';
    const difference = firstFailure(await replay(model, examples, toleranceFor(examples.dtype), say));
    const hint = isScript ? ' TorchScript is not quite Python: docs/exporting.md lists where they differ.' : '';
    return difference && `it differs from the model in ${difference}.${hint}`;
  }).catch((error) => `it does not run. ${messageOf(error).replaceAll(file, 'The file')}`);
  if (problem) return { problem: `The file was not kept, because ${problem}`, isScript };
  if (quantize) say(await withModel(file, { device: 'cpu' }, (model) => describeRounding(model, examples)));
  return { isScript };
}

/** Resolves to whether the file is TorchScript. Python may offer another way to capture a model whose file is refused. */
async function makeProvenFile(name: string, flags: ExportFlags, folder: string, firstWay?: string): Promise<boolean> {
  await makeArchive(name, flags, folder, firstWay);
  const { problem, isScript } = await compare(folder, flags);
  if (problem === undefined) return isScript;
  const offer = join(folder, 'next-way');
  if (!existsSync(offer)) throw new TorchError('ERR_TORCH_MODEL_FILE', problem);
  say(`${problem} Trying another way.`);
  return makeProvenFile(name, flags, folder, readFileSync(offer, 'utf8'));
}

function checkOwnModel(file: string, { task, revision, trustRemoteCode, tokenizer, dtype }: ExportFlags): void {
  const others = {
    '--task': task,
    '--revision': revision,
    '--trust-remote-code': trustRemoteCode,
    '--no-tokenizer': !tokenizer,
    '--dtype': dtype !== 'float32',
  };
  const [flag] = Object.entries(others).find(([, isGiven]) => isGiven) ?? [];
  if (flag) throw new TorchError('ERR_TORCH_ARGUMENT', `${flag} is for a model from Hugging Face, so leave it out.`);
  if (!statSync(file, { throwIfNoEntry: false })?.isFile())
    throw new TorchError('ERR_TORCH_ARGUMENT', `There is no file ${file}.`);
}

async function exportModel(name: string, flags: ExportFlags): Promise<void> {
  const [, own] = OWN_MODEL.exec(name) ?? [];
  if (own) checkOwnModel(own, flags);
  const out = flags.out ?? `${own ? basename(own, '.py') : basename(resolve(name))}.pt2`;
  if (statSync(out, { throwIfNoEntry: false })?.isDirectory()) {
    throw new TorchError('ERR_TORCH_ARGUMENT', `--out: ${out} is a folder. Name a file, such as model.pt2.`);
  }
  if (flags.quantize && flags.dtype !== 'float32') {
    throw new TorchError(
      'ERR_TORCH_ARGUMENT',
      '--quantize: a quantised model computes in float32, so leave out --dtype.',
    );
  }
  mkdirSync(dirname(resolve(out)), { recursive: true });
  // Beside the target, so that the finished file takes its place in one step.
  const folder = mkdtempSync(join(dirname(resolve(out)), '.libtorch-node-export-'));
  const clearUp = () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  // Exiting runs the handler; dying of the signal would not.
  process.once('SIGINT', () => process.exit(130)).once('SIGTERM', () => process.exit(143));
  process.once('exit', clearUp);
  const isScript = await makeProvenFile(name, flags, folder);
  renameSync(join(folder, 'model.pt2'), out);
  await print(`Wrote ${out} (${megabytes(statSync(out).size)}${isScript ? ' of TorchScript' : ''})`);
}

export function addExportCommand(program: Command): void {
  program
    .command('export')
    .description('make a model file from your own Python code, or from Hugging Face; this command alone needs Python')
    .argument(
      '<name>',
      'FILE.py:FUNCTION, which returns the model and a list of examples; a name on the hub; or a folder that save_pretrained wrote',
    )
    .option('--task <task>', `${TASKS.join(', ')} (default: what the model says)`, parseTask)
    .option('--out <file>', 'the file to write (default: the last part of the name, with .pt2)')
    .addOption(new Option('--dtype <dtype>', 'the dtype of the weights').choices(DTYPES).default('float32'))
    .addOption(new Option('--quantize <format>', 'round the weights, and report the loss').choices(['int8', 'int4']))
    .option('--revision <revision>', 'a branch, tag or commit on the hub')
    .option(
      '--python <path>',
      'the interpreter (default: for your own code the one on PATH, and otherwise one that is made in the cache)',
    )
    .option('-y, --yes', 'make that environment without asking')
    .option('--no-tokenizer', 'leave the tokenizer out of the file')
    .option('--no-examples', "leave the examples and Python's answers out of the file")
    .option('--trust-remote-code', "run the repository's own Python code")
    .option('--verbose', "show PyTorch's own messages and traces")
    .action(exportModel);
}
