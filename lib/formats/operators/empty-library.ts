import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { loadAddon } from '../../runtime/load-addon.js';

const ELF_MACHINES: Record<string, number> = { x64: 62, arm64: 183 };
const [LOAD, DYNAMIC, STACK, READ_WRITE] = [1n, 2n, 0x6474e551n, 6n];
const [STRINGS, SYMBOLS, STRINGS_SIZE, SYMBOL_SIZE, SONAME] = [5n, 6n, 10n, 11n, 14n];

/** A 64-bit ELF library that has a soname and nothing else. */
function emptyLibrary(soname: string): Buffer {
  const strings = Buffer.from(`\0${soname}\0`);
  const header = Buffer.alloc(64);
  header.write('\x7fELF\x02\x01\x01', 'latin1');
  const fields = { type: [16, 3], version: [20, 1], segmentsAt: [32, 64], segmentSize: [54, 56], segments: [56, 3] };
  for (const [offset, value = 0] of Object.values(fields)) header.writeUInt16LE(value, offset);
  header.writeUInt16LE(ELF_MACHINES[process.arch] ?? 0, 18);

  const dynamicAt = 64n + 3n * 56n;
  const symbolsAt = dynamicAt + 6n * 16n;
  const stringsAt = symbolsAt + 24n;
  const size = BigInt(strings.length);
  const segment = (type: bigint, at: bigint, length: bigint) => {
    return [type | (READ_WRITE << 32n), at, at, at, length, length, type === LOAD ? 0x10000n : 8n];
  };
  const words = BigUint64Array.from([
    ...segment(LOAD, 0n, stringsAt + size),
    ...segment(DYNAMIC, dynamicAt, symbolsAt - dynamicAt),
    // Without it, the loader would make the process's stacks executable.
    ...segment(STACK, 0n, 0n),
    ...[SONAME, 1n, STRINGS, stringsAt, STRINGS_SIZE, size, SYMBOLS, symbolsAt, SYMBOL_SIZE, 24n, 0n, 0n],
    ...[0n, 0n, 0n],
  ]);
  return Buffer.concat([header, new Uint8Array(words.buffer), strings]);
}

/** Libraries from Python wheels name libtorch_python.so but mostly use none of it, so an empty one will do. */
export function openWithoutPython(path: string): void {
  const { openLibrary } = loadAddon();
  try {
    openLibrary(path);
  } catch (error) {
    if (process.platform !== 'linux' || !String(error).includes('libtorch_python.so')) throw error;
    const folder = mkdtempSync(join(tmpdir(), 'libtorch-node-'));
    try {
      writeFileSync(join(folder, 'empty.so'), emptyLibrary('libtorch_python.so'));
      openLibrary(join(folder, 'empty.so'));
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
    openLibrary(path);
  }
}
