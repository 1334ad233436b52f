#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command } from 'commander';
import { say } from '../install/progress.js';
import { PACKAGE_ROOT } from '../runtime/platform.js';
import { TorchError } from '../support/errors.js';
import { addBenchCommand } from './bench.js';
import { addCheckCommand } from './check.js';
import { addDoctorCommand } from './doctor.js';
import { addExportCommand } from './export/command.js';
import { addInspectCommand } from './inspect/command.js';
import { addInstallCommand } from './install.js';
import { printable } from './output.js';
import { addProfileCommand } from './profile/command.js';
import { addRunCommand } from './run/command.js';
import { addServeCommand } from './serve.js';
import { addTypesCommand } from './types/command.js';

function fail(error: unknown): void {
  // Only an unexpected error, which is a bug in this package, is shown with its stack.
  const isExpected = error instanceof TorchError || (error instanceof Error && 'syscall' in error);
  say(printable(`error: ${isExpected ? error.message : ((error as Error | undefined)?.stack ?? error)}`));
  process.exitCode = 1;
}

// A reader that closes the pipe early, as `head` does, is not a failure.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') fail(error);
  process.exit();
});

const { version, description } = JSON.parse(readFileSync(join(PACKAGE_ROOT, 'package.json'), 'utf8'));
const program = new Command('libtorch-node')
  .description(description)
  .version(version)
  // Without this, `install --version` would print the package's own version.
  .enablePositionalOptions()
  .showHelpAfterError('(add --help for usage)');

for (const add of [
  addInstallCommand,
  addDoctorCommand,
  addExportCommand,
  addCheckCommand,
  addInspectCommand,
  addRunCommand,
  addTypesCommand,
  addBenchCommand,
  addProfileCommand,
  addServeCommand,
]) {
  add(program);
}

program.parseAsync().catch(fail);
