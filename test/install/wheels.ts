import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { onTestFinished } from 'vitest';
import { zip } from '../../scripts/zip.js';

export const machine = process.arch === 'arm64' ? 'aarch64' : 'x86_64';

export function wheelName(project: string, version: string, platform = `manylinux_2_28_${machine}`): string {
  return `${project}-${version}-cp311-cp311-${platform}.whl`;
}

/** `{ fileName: bytes }` for a wheel that pip accepts. */
export function wheel(project: string, version: string, files = {}, requires: string[] = []) {
  const info = `${project}-${version}.dist-info`;
  const metadata = ['Metadata-Version: 2.1', `Name: ${project}`, `Version: ${version}`];
  return {
    [wheelName(project, version)]: zip({
      ...files,
      [`${info}/METADATA`]: [...metadata, ...requires.map((line) => `Requires-Dist: ${line}`), ''].join('\n'),
      [`${info}/WHEEL`]: 'Wheel-Version: 1.0\n',
    }),
  };
}

/** The layout of a torch wheel, with text for libraries. */
export function torchWheel(version: string, files = {}, requires: string[] = []) {
  const cuda = version.endsWith('+cpu') ? {} : { 'torch/lib/libtorch_cuda.so': 'cuda' };
  const base = {
    'torch/version.py': `__version__ = '${version}'`,
    'torch/lib/libtorch_cpu.so': `library of ${version}`,
    'torch/lib/libtorch_python.so': 'needs Python',
    'torch/include/torch/script.h': 'header',
    'torch/nn/linear.py': 'Python',
  };
  return wheel('torch', version, { ...base, ...cuda, ...files }, requires);
}

export async function listen(handler): Promise<string> {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => {
    server.close().closeAllConnections();
  });
  return `http://127.0.0.1:${server.address().port}`;
}

export const sha256 = (bytes: Buffer) => createHash('sha256').update(bytes).digest('hex');

/**
 * A wheel index on loopback, laid out as PyTorch's is. `intercept` may answer a download itself, by returning true.
 * `downloads` lists the requests for files.
 */
export async function serveIndex(wheels: Record<string, Buffer>, intercept?) {
  const downloads = [];
  const origin = await listen((request, response) => {
    const [, area, name] = new URL(request.url, origin).pathname.split('/').map(decodeURIComponent);
    if (area === 'simple') {
      const links = Object.entries(wheels)
        .filter(([file]) => file.startsWith(`${name.replaceAll('-', '_')}-`))
        .map(
          ([file, bytes]) => `<a href="../../files/${encodeURIComponent(file)}#sha256=${sha256(bytes)}">${file}</a>`,
        );
      return response.writeHead(links.length ? 200 : 404, { 'content-type': 'text/html' }).end(links.join('<br/>\n'));
    }
    const bytes = wheels[name];
    if (!bytes) return response.writeHead(404).end();
    downloads.push({ name, headers: request.headers });
    if (intercept?.({ response, bytes, count: downloads.length })) return;
    const start = Number(/bytes=(\d+)-/.exec(request.headers.range)?.[1] ?? 0);
    response.writeHead(start ? 206 : 200, { 'content-length': bytes.length - start }).end(bytes.subarray(start));
  });
  return { origin, url: `${origin}/simple`, downloads };
}
