import { mkdtemp } from 'node:fs/promises';
import { join } from 'node:path';
import { DEFAULT_VERSION, INSTALL_COMMAND } from '../runtime/libtorch.js';
import { namesIn, PLATFORM } from '../runtime/platform.js';
import { TorchError } from '../support/errors.js';
import { messageOf } from '../support/text.js';
import { lastLine, runChild } from './child.js';
import { download, fetchPage, fileNameOf, redactedUrl } from './download.js';
import { progress, say } from './progress.js';
import { compareVersions, pickWheel, type Requirement } from './requirements.js';

export interface WheelSource {
  name: string;
  /** Returns the wheel's path. `scratch` is an empty folder that the wheel may be downloaded into. */
  fetch(requirement: Requirement, scratch: string): Promise<string>;
}

export const PYTHONS = ['python3', 'python'];

async function findPip(): Promise<string[]> {
  for (const command of [...PYTHONS.map((python) => [python, '-m', 'pip']), ['pip3'], ['pip']]) {
    const [program = '', ...args] = command;
    if ((await runChild(program, [...args, '--version'])).ok) return command;
  }
  throw new Error('it is not installed');
}

/** pip, with the machine's own indexes, certificates and proxy. It checks the index's hashes itself. */
function pipSource(): WheelSource {
  let pip: Promise<string[]> | undefined;
  return {
    name: 'pip',
    async fetch({ name, specifier }, scratch) {
      pip ??= findPip();
      const [program = '', ...args] = await pip;
      const startedAt = Date.now();
      const meter = progress(
        () => `Waiting for pip to fetch ${name}: ${Math.round((Date.now() - startedAt) / 1000)} s`,
      );
      const timer = setInterval(meter.update, 1000);
      const options = ['--no-deps', '--only-binary=:all:', '--no-input', '--disable-pip-version-check', '--quiet'];
      // With TMPDIR in our workspace, pip's temporary files are removed too, even if the run is killed.
      const env = { ...process.env, TMPDIR: scratch };
      const outcome = await runChild(program, [...args, 'download', ...options, '-d', scratch, name + specifier], {
        env,
      });
      clearInterval(timer);
      const wheel = namesIn(scratch).find((file) => file.endsWith('.whl'));
      if (!outcome.ok || !wheel)
        throw new Error(lastLine(outcome.stderr).replace(/^ERROR: /, '') || 'it gave no wheel');
      return join(scratch, wheel);
    },
  };
}

function pickOrFail(fileNames: string[], requirement: Requirement): string {
  const wheel = pickWheel(fileNames, requirement);
  if (wheel === undefined) throw new Error(`it has no such wheel for ${PLATFORM}`);
  return wheel;
}

export function folderSource(folder: string): WheelSource {
  return { name: folder, fetch: async (requirement) => join(folder, pickOrFail(namesIn(folder), requirement)) };
}

function linksIn(html: string, base: string): URL[] {
  return [...html.matchAll(/<a\s[^>]*?href\s*=\s*(["'])(.*?)\1/gis)]
    .map(([, , href = '']) =>
      href
        .replace(/&#(x?)(\w+);/gi, (_, hex, digits) => String.fromCharCode(Number.parseInt(digits, hex ? 16 : 10)))
        .replaceAll('&amp;', '&'),
    )
    .filter((href) => URL.canParse(href, base))
    .map((href) => new URL(href, base));
}

/** A "simple" wheel index (PEP 503), read without Python. */
export function indexSource(index: URL): WheelSource {
  return {
    name: redactedUrl(index),
    async fetch(requirement, scratch) {
      const page = new URL(index);
      page.pathname = `${page.pathname.replace(/\/$/, '')}/${requirement.name}/`;
      const { text, base } = await fetchPage(page);
      const links = new Map(linksIn(text, base).map((link) => [fileNameOf(link), link]));
      const link = links.get(pickOrFail([...links.keys()], requirement)) as URL;
      if (link.origin === index.origin) Object.assign(link, { username: index.username, password: index.password });
      return download(link, scratch);
    },
  };
}

export function wheelIndex(cuda: boolean, version = DEFAULT_VERSION): string {
  // Use the CUDA version that PyPI's wheel of this PyTorch version uses.
  const build = !cuda ? 'cpu' : compareVersions(version, '2.15') < 0 ? 'cu130' : 'cu132';
  const index = process.env.LIBTORCH_NODE_INDEX || `https://download.pytorch.org/whl/${build}`;
  if (!/^https?:\/\//i.test(index) || !URL.canParse(index)) {
    throw new TorchError(
      'ERR_TORCH_ARGUMENT',
      'LIBTORCH_NODE_INDEX must be the http or https address of a wheel index',
    );
  }
  return index;
}

export function defaultSources(cuda: boolean, version?: string): WheelSource[] {
  const index = indexSource(new URL(wheelIndex(cuda, version)));
  // PyPI's wheel for Windows has no CUDA, and no label that would say so.
  return cuda && process.platform === 'win32' ? [index] : [pipSource(), index];
}

/** The wheel from the first source that has it. */
export async function fetchWheel(requirement: Requirement, sources: WheelSource[], workspace: string): Promise<string> {
  const wanted = requirement.name + requirement.specifier;
  const failures: string[] = [];
  for (const source of sources) {
    say(`Fetching ${wanted} from ${source.name}`);
    try {
      return await source.fetch(requirement, await mkdtemp(join(workspace, 'wheel-')));
    } catch (error) {
      failures.push(`\n  ${source.name}: ${messageOf(error)}`);
    }
  }
  throw new TorchError(
    'ERR_TORCH_RUNTIME',
    `Could not get ${wanted}.${failures.join('')}\nBehind a proxy, set HTTPS_PROXY. Without a network, copy the ` +
      `wheels into a folder and run: ${INSTALL_COMMAND} --from FOLDER`,
  );
}
