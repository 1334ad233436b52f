import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { python } from '../../scripts/python.js';
import { exportReal, realPath } from '../../scripts/real.js';
import { spawnServer } from '../../scripts/serving.js';
import { expectClose, root, runNodeWith } from '../helpers/index.js';
import { clientOf, expectRefusal, input, outputsOf, tensorOf } from '../serve/support.js';
import { pythonAnswers } from './support.js';

/** As examples/README.md runs it, once `--check` has passed. */
async function serveExample(name: string, model: string) {
  const paths = [`examples/pipelines/${name}`, realPath(model)];
  const checked = await runNodeWith(['dist/cli/main.js', 'serve', '--check', ...paths]);
  expect(checked.code, checked.stdout + checked.stderr).toBe(0);
  const server = await spawnServer(paths);
  onTestFinished(() => server.stop());
  return clientOf(server.url);
}

test("raw text becomes Python's embeddings, alone and several to a request", async () => {
  const { sentences, singles } = pythonAnswers('minilm');
  const client = await serveExample('embeddings', 'minilm.pt');
  const embed = (...texts) => client.infer('embed', [input('text', 'BYTES', [texts.length, 1], texts)]);
  const rowsOf = (reply) => tensorOf(outputsOf(reply)[0]).toArray();
  const expected = singles.map(({ result }) => result.toArray()[0]);
  const within = { atol: 1e-4, rtol: 0 };
  expectClose((await Promise.all(sentences.map((text) => embed(text)))).flatMap(rowsOf), expected, within);
  expectClose(rowsOf(await embed(...sentences)), expected, within);
  expectRefusal(await embed('word '.repeat(600)), 400, 'step "tokenize"', '512 tokens');
});

test("string columns reach a Dict[str, Tensor] model as ids, and the answer is PyTorch's", async () => {
  exportReal('recommender');
  const program = `import json, sys, torch
columns = {"user": [2, 0], "hour": [8, 20.5], "history__values": [11, 13, 21], "history__offsets": [0, 2, 3],
  "tags__values": [1, 3], "tags__offsets": [0, 2, 2]}
result = torch.jit.load(sys.argv[1])({name: torch.tensor(column) for name, column in columns.items()})
print(json.dumps([result[name].flatten().tolist() for name in ("items", "scores")]))`;
  const expected = JSON.parse(
    execFileSync(python('cpu'), ['-c', program, realPath('recommender.pt')], { encoding: 'utf8' }),
  );
  const client = await serveExample('recommender', 'recommender.pt');
  const body = readFileSync(join(root, 'examples/pipelines/recommender-request.json'));
  for (const reply of await Promise.all(
    Array.from({ length: 32 }, () => client.post('/v2/models/recommend/infer', body)),
  )) {
    expect(outputsOf(reply).map(({ shape }) => shape)).toEqual([
      [2, 5],
      [2, 5],
    ]);
    expectClose(
      outputsOf(reply).map(({ data }) => data),
      expected,
    );
  }
});
