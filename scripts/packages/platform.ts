// The files of the package that holds this platform's LibTorch and addon. lib/runtime/platform-package.ts finds them.
import { execFileSync } from 'node:child_process';
import { copyFileSync, cpSync, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { DEFAULT_VERSION, describeLibTorch, type LibTorch } from '../../lib/runtime/libtorch.js';
import { libraryFile, namesIn, PACKAGE_ROOT, PLATFORM } from '../../lib/runtime/platform.js';
import { PLATFORM_PACKAGE } from '../../lib/runtime/platform-package.js';
import { type Component, contentsOf } from './contents.js';

function copyLicences(libtorch: LibTorch, components: Component[], folder: string): void {
  const site = dirname(libtorch.path);
  const metadata = namesIn(site).find((name) => /^torch-.*\.dist-info$/.test(name)) ?? '';
  const pytorch = join(site, metadata, 'licenses');
  if (!existsSync(pytorch)) throw new Error(`${libtorch.path} has no licences beside it. Use the LibTorch of a wheel.`);
  cpSync(pytorch, join(folder, 'pytorch'), { recursive: true });
  copyFileSync(require.resolve('node-addon-api/LICENSE.md'), join(folder, 'node-addon-api.txt'));
  for (const text of components.flatMap(({ texts }) => texts)) {
    copyFileSync(join(__dirname, 'licences', text), join(folder, text));
  }
}

function noticeOf(libraries: string[], components: Component[]): string {
  const entries = components.map(({ name, files, licence, texts, source }) => [
    name,
    `  In: ${libraries.filter((each) => files.test(each)).join(', ')}`,
    `  Licence: ${licence}`,
    `  Text: ${(texts.length > 0 ? texts : ['pytorch/']).map((text) => `licences/${text}`).join(', ')}`,
    ...(source ? [`  Source: ${source}`] : []),
  ]);
  return [
    [
      'The addon, in prebuilds/, is under the MIT licence in LICENSE. It includes node-addon-api: licences/node-addon-api.txt.',
    ],
    [`The libraries in libtorch/ come from the CPU wheel of PyTorch ${DEFAULT_VERSION}. Their code is unchanged.`],
    ...entries,
  ]
    .map((lines) => `${lines.join('\n')}\n`)
    .join('\n');
}

export function stagePlatformPackage(libtorch: LibTorch, version: string, folder: string): void {
  if (libtorch.cudaBuild || libtorch.version !== DEFAULT_VERSION) {
    const wanted = describeLibTorch({ version: DEFAULT_VERSION, cudaBuild: false });
    throw new Error(`A package holds ${wanted}, not ${describeLibTorch(libtorch)}. Point LIBTORCH at one.`);
  }
  // A wheel that auditwheel has repaired keeps other projects' libraries in a folder beside its own.
  const paths = ['lib', join('..', 'torch.libs')].flatMap((inner) =>
    namesIn(join(libtorch.path, inner)).map((name) => join(inner, name)),
  );
  const { libraries, components } = contentsOf(
    paths.map((path) => basename(path)),
    PLATFORM,
  );
  const target = join(folder, 'libtorch');
  for (const path of paths.filter((each) => libraries.includes(basename(each)))) {
    mkdirSync(dirname(join(target, path)), { recursive: true });
    copyFileSync(join(libtorch.path, path), join(target, path));
  }
  if (process.platform === 'linux') {
    // strip can damage a library that patchelf has rewritten, as it has the other projects'. On macOS it voids a signature.
    execFileSync(
      'strip',
      ['torch_cpu', 'c10'].map((name) => join(target, 'lib', libraryFile(name))),
    );
  }
  writeFileSync(join(target, 'build-version'), `${libtorch.version}+cpu\n`);
  cpSync(join(PACKAGE_ROOT, 'prebuilds', PLATFORM), join(folder, 'prebuilds', PLATFORM), { recursive: true });

  copyFileSync(join(PACKAGE_ROOT, 'LICENSE'), join(folder, 'LICENSE'));
  copyLicences(libtorch, components, join(folder, 'licences'));
  writeFileSync(join(folder, 'NOTICE'), noticeOf(libraries, components));
  const description = `LibTorch ${libtorch.version} for the CPU, and the addon of libtorch-node, for ${PLATFORM}.`;
  const readme = `# ${PLATFORM_PACKAGE}\n\n${description} Installing libtorch-node installs it. NOTICE lists its licences.\n`;
  writeFileSync(join(folder, 'README.md'), readme);
  const manifest = {
    name: PLATFORM_PACKAGE,
    version,
    description,
    license: 'SEE LICENSE IN NOTICE',
    os: [process.platform],
    cpu: [process.arch],
    ...(process.platform === 'linux' && { libc: ['glibc'] }),
    // Yarn would otherwise leave the libraries in a zip, where the system's loader cannot open them.
    preferUnplugged: true,
  };
  writeFileSync(join(folder, 'package.json'), `${JSON.stringify(manifest, null, 2)}\n`);
}
