import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, test } from 'vitest';
import { load, loadSync } from '../../dist/index.js';
import { expectClose, expectError, modelPath, readAnswers, temporaryFolder } from '../helpers/index.js';

const code = 'ERR_TORCH_MODEL_FILE';
const file = modelPath('values/ranker');
const bytes = readFileSync(file);
const { args, result } = readAnswers('values/ranker')['a batch of 2'];
const expectRanker = async (model) => expectClose(await (await model).forward(...args), result);

describe('a model loads', () => {
  test.each(['模型 é/m.pt', 'm.pth', 'm.ts', 'm.torchscript', 'm', 'm.onnx', 'm.pt2', '100% #1?.pt'])(
    'from the path %s, and needs the file no longer',
    async (name) => {
      const path = join(temporaryFolder(), name);
      mkdirSync(dirname(path), { recursive: true });
      copyFileSync(file, path);
      const models = [await load(path), loadSync(path), await load(pathToFileURL(path))];
      rmSync(path);
      for (const model of models) await expectRanker(model);
    },
  );

  test('from a relative path', () => expectRanker(load(relative(process.cwd(), file))));

  test('from bytes inside a larger buffer, which the caller may then reuse', async () => {
    const padded = new Uint8Array(bytes.length + 10);
    padded.set(bytes, 3);
    const source = padded.subarray(3, 3 + bytes.length);
    const models = [loadSync(source), load(source)];
    padded.fill(0);
    for (const model of models) await expectRanker(model);
  });
});

describe('a file is named by its content', () => {
  const fixture = (name) => readFileSync(modelPath(`files/${name}.bin`));
  const pointer = `version https://git-lfs.github.com/spec/v1\noid sha256:${'0'.repeat(64)}\nsize 1234\n`;
  const damaged = /cut|truncated|incomplete|damaged/i;

  test.each([
    ['a checkpoint', fixture('checkpoint'), ['torch.save', 'torch.jit']],
    ['a pickled module', fixture('pickled_module'), ['torch.save', 'torch.jit']],
    ['a checkpoint in the older format', fixture('legacy_checkpoint'), ['torch.save', 'torch.jit']],
    ['safetensors', fixture('tensors_only'), [/safetensors/i, 'torch.jit']],
    ['ONNX', fixture('interchange'), ['ONNX']],
    ['a Git LFS pointer', Buffer.from(pointer), [/git lfs pull/i]],
    ['an HTML page', Buffer.from('\n<!DOCTYPE html>\n<html><body>Sign in</body></html>'), ['HTML', /download/i]],
    ['an empty file', Buffer.alloc(0), ['empty']],
    ['half a model', bytes.subarray(0, bytes.length >> 1), [damaged]],
    ['a model less its last byte', bytes.subarray(0, -1), [damaged]],
    ['a zip of nothing', Buffer.concat([Buffer.from('PK\x05\x06'), Buffer.alloc(18)]), [/zip/i]],
    ['one byte', Buffer.from([7]), []],
  ])('%s', async (_title, content, message) => {
    const path = join(temporaryFolder(), 'model.pt');
    writeFileSync(path, content);
    await expectError(load(path), { code, message: [...message, 'model.pt'] });
    await expectError(() => loadSync(content), { code, message });
  });

  test('a folder, and a file that is not there', async () => {
    const folder = temporaryFolder();
    await expectError(load(folder), { code, message: [/folder|directory/] });
    await expectError(load(join(folder, 'absent.pt')), { code, message: ['absent.pt'] });
    await expectError(load(`${file}\0.txt`), { code });
  });
});

test('a model with any one part overwritten loads or is refused', async () => {
  let refusals = 0;
  for (let offset = 0; offset < bytes.length - 8; offset += 61) {
    try {
      await (await load(Buffer.from(bytes).fill(0xff, offset, offset + 8))).dispose();
    } catch (error) {
      expect(error.code, `at byte ${offset}: ${error.message}`).toBe(code);
      refusals++;
    }
  }
  expect(refusals).toBeGreaterThan(0);
});

test('an unknown operator is named, with the remedy', async () => {
  await expectError(load(modelPath('files/unknown_operator')), {
    code: 'ERR_TORCH_OPERATOR',
    message: ['acme::blend', 'opLibraries'],
  });
});

describe.each([true, false])('a model from a GPU runs on the CPU, with optimize: %s', (optimize) => {
  const shifted = readAnswers('files/shifted')['three rows'];

  test.each(['saved_on_cuda', 'frozen_on_cuda', 'traced_on_cuda'])('%s', async (name) => {
    const model = await load(modelPath(`files/${name}`), { device: 'cpu', optimize });
    expectClose(await model.forward(...shifted.args), shifted.result);
  });
});
