import { type Command, InvalidArgumentError } from 'commander';
import type { Finding } from '../examples/differences.js';
import { precisionOf, toleranceFor } from '../examples/precision.js';
import { replay } from '../examples/replay.js';
import { storedExamples } from '../examples/stored.js';
import type { Model } from '../index.js';
import { say } from '../install/progress.js';
import { TorchError } from '../support/errors.js';
import { addLoadOptions, loadOptionsOf, type ModelFlags, withModel } from './model-options.js';
import { print, printable, printJson, table } from './output.js';

interface CheckFlags extends ModelFlags {
  tolerance?: number;
  json?: boolean;
}

function parseTolerance(text: string): number {
  if (text.trim() !== '' && Number(text) >= 0) return Number(text);
  throw new InvalidArgumentError('It must be a number of 0 or more, such as 1e-3.');
}

async function check(model: Model, file: string, flags: CheckFlags): Promise<void> {
  const examples = storedExamples(model);
  if (!examples) {
    const fix = 'A file has them if `libtorch-node export` made it, as in: libtorch-node export own.py:build';
    throw new TorchError('ERR_TORCH_MODEL_FILE', `${file} stores no examples. ${fix}`);
  }
  const precision = precisionOf(model, examples.dtype);
  const tolerance = toleranceFor(precision, flags.tolerance);
  if (examples.varies) say("The model draws random numbers, so only its answers' form is compared.");
  const findings = await replay(model, examples, tolerance, say);
  if (findings.length === 0) throw new TorchError('ERR_TORCH_RUNTIME', 'None of the examples could be compared.');
  const passed = findings.every((each) => each.passed);
  if (!passed) process.exitCode = 1;
  if (flags.json) return printJson({ passed, device: model.device, precision, tolerance: tolerance.share, findings });
  const size = ({ passed, difference = 0 }: Finding) => (passed ? difference : Number.MAX_VALUE);
  const rows = findings
    .toSorted((a, b) => size(b) - size(a))
    .map(({ passed, subject, difference, detail = '' }) => [
      passed ? 'ok' : 'DIFFERS',
      subject,
      difference?.toExponential(1) ?? '',
      detail,
    ]);
  const verdict = `The answers ${passed ? 'are' : 'are not'} Python's, to within ${tolerance.share}, in ${precision} on ${model.devices.join(' and ')}.`;
  return print(printable([...table([['', 'path', 'worst', ''], ...rows]), verdict].join('\n')));
}

export function addCheckCommand(program: Command): void {
  const command = program
    .command('check')
    .description("run the examples that a file stores, singly and in batches, and compare the answers with Python's")
    .argument('<model>', 'a file that export made');
  addLoadOptions(command)
    .option(
      '--tolerance <share>',
      "the difference allowed, as a share of a result's largest value (default: by precision)",
      parseTolerance,
    )
    .option('--json', 'print the findings as JSON')
    .action((file: string, flags: CheckFlags) =>
      withModel(file, loadOptionsOf(flags), (model) => check(model, file, flags)),
    );
}
