import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, parse } from 'node:path';
import type { Command } from 'commander';
import { say } from '../../install/progress.js';
import { decodeText } from '../../support/decode.js';
import { TorchError } from '../../support/errors.js';
import { addOpLibraryOption, readingOptions, repeated, withModel } from '../model-options.js';
import { print } from '../output.js';
import { FIRST_LINE, generateModule } from './module.js';

interface TypesFlags {
  out?: string;
  check?: boolean;
  name?: string;
  method?: string[];
  opLibrary?: string[];
}

const usageError = (message: string) => new TorchError('ERR_TORCH_ARGUMENT', message);

/** Drops carriage returns and a BOM, which Git or an editor may have added to the generated text. */
function readModule(file: string): string | undefined {
  return existsSync(file) ? decodeText(readFileSync(file), file).replaceAll('\r', '') : undefined;
}

function check(file: string, wanted: string): void {
  const present = readModule(file);
  if (present !== wanted) {
    throw usageError(
      `${file} ${present === undefined ? 'does not exist' : 'is out of date'}. Run this without --check.`,
    );
  }
  say(`${file} is up to date`);
}

function write(file: string, text: string): void {
  const present = readModule(file);
  // Only a generated module is overwritten. TorchScript files are often named *.ts too, so --out could name a model.
  if (present && !present.includes(FIRST_LINE.slice(0, FIRST_LINE.indexOf('.')))) {
    throw usageError(
      `${file} was not written by this command, so it is left alone. Choose another --out, or remove it.`,
    );
  }
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, text);
  say(`Wrote ${file}`);
}

export function addTypesCommand(program: Command): void {
  const command = program
    .command('types')
    .description('write a TypeScript module whose loader is typed for every method of a model')
    .argument('<model>', 'the model file')
    .option('-o, --out <file>', 'the module to write (default: standard output)')
    .option('--check', 'write nothing, and fail if --out is not up to date')
    .option('--name <name>', "the start of the types' names (default: from the model's file name)")
    .option('--method <path>', "also type a submodule's method, such as model.inference; may be repeated", repeated);
  addOpLibraryOption(command).action(async (file: string, flags: TypesFlags) => {
    const { out, name = parse(file).name.replaceAll('.', ' '), method: paths = [], opLibrary } = flags;
    if (flags.check && out === undefined) throw usageError('--check needs --out, the module to compare with.');
    const text = await withModel(file, readingOptions({ opLibrary }), async (model) => {
      const names = [...model.methods, ...paths].sort();
      return generateModule(name, new Map(names.map((each) => [each, model.method(each)])));
    });
    if (out === undefined) await print(text.trimEnd());
    else (flags.check ? check : write)(out, text);
  });
}
