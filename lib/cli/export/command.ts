import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { type Command, Option } from 'commander';
import { type LoadOptions, runtime } from '../../index.js';
import { runChild } from '../../install/child.js';
import { megabytes, say } from '../../install/progress.js';
import { PACKAGE_ROOT } from '../../runtime/platform.js';
import { TorchError } from '../../support/errors.js';
import { messageOf } from '../../support/text.js';
import { withModel } from '../model-options.js';
import { print } from '../output.js';
import { findDifference, PRECISIONS, type Precision, parseChecks } from './compare.js';
import { managedPython } from './environment.js';
import { describeRounding } from './rounding.js';
import { parseTask, TASKS } from './tasks.js';

interface ExportFlags {
  task?: string;
  out?: string;
  dtype: Precision;
  quantize?: LoadOptions['quantize'];
  revision?: string;
  python?: string;
  yes?: boolean;
  tokenizer: boolean;
  trustRemoteCode?: boolean;
  verbose?: boolean;
}

/** As python/export.py writes it. */
interface ScriptFailure {
  message: string;
  /** The package that the interpreter lacks. */
  missing?: string;
}

async function runScript(python: string, name: string, flags: ExportFlags, folder: string) {
  const { task, dtype, quantize, revision, trustRemoteCode, verbose, tokenizer } = flags;
  const values = Object.entries({ name, folder, task, dtype, quantize, revision });
  const switches = Object.entries({ 'trust-remote-code': trustRemoteCode, verbose, 'no-tokenizer': !tokenizer });
  const args = [
    // With the equals sign, a value that begins with a dash stays a value.
    ...values.flatMap(([option, value]) => (value === undefined ? [] : `--${option}=${value}`)),
    ...switches.flatMap(([option, isOn]) => (isOn ? `--${option}` : [])),
  ];
  const env = { ...(!process.stderr.isTTY && { HF_HUB_DISABLE_PROGRESS_BARS: '1' }), ...process.env };
  const script = join(PACKAGE_ROOT, 'python', 'export.py');
  const report = join(folder, 'failure.json');
  rmSync(report, { force: true });
  const { ok, stderr } = await runChild(python, ['-B', script, ...args], { stdio: ['ignore', 2, 2], env });
  if (ok && existsSync(join(folder, 'checks.json'))) return undefined;
  if (existsSync(report)) return JSON.parse(readFileSync(report, 'utf8')) as ScriptFailure;
  const fix = stderr.includes('SIGKILL') ? 'It may have run out of memory.' : 'Is it Python 3.10 or later?';
  return { message: `${python} did not finish the export. ${stderr.trim() ? `${stderr.trim()}. ` : ''}${fix}` };
}

async function makeArchive(name: string, flags: ExportFlags, folder: string): Promise<void> {
  // It also finds a missing LibTorch, before minutes are spent.
  const version = runtime().libtorch;
  const attempt = async (needsTimm: boolean): Promise<ScriptFailure | undefined> =>
    runScript(flags.python ?? (await managedPython(version, needsTimm, flags.yes ?? false)), name, flags, folder);
  let failure = await attempt(false);
  if (failure?.missing === 'timm' && !flags.python) failure = await attempt(true);
  if (!failure) return;
  const fix = failure.missing && flags.python ? ` Install it with pip, or leave --python out.` : '';
  throw new TorchError(failure.missing ? 'ERR_TORCH_RUNTIME' : 'ERR_TORCH_ARGUMENT', `${failure.message}${fix}`);
}

async function compare(folder: string, { dtype, quantize }: ExportFlags): Promise<void> {
  say('Comparing the file with the model');
  const checks = parseChecks(readFileSync(join(folder, 'checks.json'), 'utf8'));
  const file = join(folder, 'model.pt2');
  // With `dtype`, quantised weights are expanded, so the file must match the model that has the same rounded weights.
  const options = { device: 'cpu', ...(quantize && { dtype }) };
  const problem = await withModel(file, options, (model) => findDifference(model, checks, dtype, say)).then(
    (difference) => difference && `it differs from the model: ${difference}.`,
    (error) => `it does not run. ${messageOf(error).replaceAll(file, 'The file')}`,
  );
  if (problem) throw new TorchError('ERR_TORCH_MODEL_FILE', `The file was not kept, because ${problem}`);
  if (quantize) say(await withModel(file, { device: 'cpu' }, (model) => describeRounding(model, checks)));
}

async function exportModel(name: string, flags: ExportFlags): Promise<void> {
  const out = flags.out ?? `${basename(resolve(name))}.pt2`;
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
  await makeArchive(name, flags, folder);
  await compare(folder, flags);
  renameSync(join(folder, 'model.pt2'), out);
  await print(`Wrote ${out} (${megabytes(statSync(out).size)})`);
}

export function addExportCommand(program: Command): void {
  program
    .command('export')
    .description('make a model file from a Hugging Face name or folder; this command alone needs Python')
    .argument('<name>', 'a name on the hub, or a folder that save_pretrained wrote')
    .option('--task <task>', `${TASKS.join(', ')} (default: what the model says)`, parseTask)
    .option('--out <file>', 'the file to write (default: the last part of the name, with .pt2)')
    .addOption(new Option('--dtype <dtype>', 'the dtype of the weights').choices(PRECISIONS).default('float32'))
    .addOption(new Option('--quantize <format>', 'round the weights, and report the loss').choices(['int8', 'int4']))
    .option('--revision <revision>', 'a branch, tag or commit on the hub')
    .option('--python <path>', 'an interpreter with torch and transformers (default: one that is made in the cache)')
    .option('-y, --yes', 'make that environment without asking')
    .option('--no-tokenizer', 'leave the tokenizer out of the file')
    .option('--trust-remote-code', "run the repository's own Python code")
    .option('--verbose', "show PyTorch's own messages and traces")
    .action(exportModel);
}
