import { type Command, InvalidArgumentError } from 'commander';
import type { InstallRequest } from '../install/obtain.js';
import { say } from '../install/progress.js';
import { DEFAULT_VERSION, describeLibTorch, SUPPORTED_VERSIONS } from '../runtime/libtorch.js';
import { print, printJson } from './output.js';

function parseVersion(text: string): string {
  const [, release, patch = '.0'] = /^v?(\d+\.\d+)(\.\d+)?$/.exec(text) ?? [];
  if (release === undefined)
    throw new InvalidArgumentError(`Write it as in ${DEFAULT_VERSION}; --cuda picks the build.`);
  return release + patch;
}

export function addInstallCommand(program: Command): void {
  program
    .command('install')
    .description('get LibTorch, and compile the addon if no prebuilt one matches')
    .option('--cuda', 'the CUDA build, with its NVIDIA libraries (several GB)')
    .option('--no-cuda', 'the CPU build, even if a CUDA build is present')
    .option(
      '--version <version>',
      `the LibTorch version, ${SUPPORTED_VERSIONS} (default: ${DEFAULT_VERSION})`,
      parseVersion,
    )
    .option(
      '--from <source>',
      'a wheel, a LibTorch zip or folder, a folder of wheels, or the URL of a file or an index',
    )
    .option('--with-torchvision', "also torchvision's operator library")
    .option('--force', 'fetch it again, even if the machine has it')
    .option('--json', 'print the outcome as JSON')
    .action(async ({ json, ...request }: InstallRequest & { json?: boolean }) => {
      // process.exit runs the handlers that remove unfinished work. A signal's default action would skip them.
      process.once('SIGINT', () => process.exit(130)).once('SIGTERM', () => process.exit(143));
      // Imported late, so that other commands do not pay for loading the HTTP client.
      const { install } = await import('../install/install.js');
      const installed = await install(request);
      const { libtorch, torchvision } = installed;
      if (libtorch.cudaLoadError)
        say(`Models will run on the CPU, since CUDA does not load: ${libtorch.cudaLoadError}`);
      if (libtorch.cudaLoadError && request.cuda) process.exitCode = 1;
      if (json) return printJson(installed);
      return print(
        `${describeLibTorch(libtorch)} is ready${torchvision ? ', with torchvision' : ''}: ${libtorch.path}`,
      );
    });
}
