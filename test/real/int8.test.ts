import { describe, expect, test } from 'vitest';
import { ops, tensor } from '../../dist/index.js';
import { together } from '../batching/support.js';
import { expectClose } from '../helpers/index.js';
import { loadReal, pythonAnswers } from './support.js';

const cosine = (a, b) => ops.cosine_similarity(a.flatten(), b.flatten(), 0).item();

describe("quantize: 'int8'", () => {
  const { minilm, sst2, distilgpt2 } = pythonAnswers('exported_text');

  test("MiniLM's embeddings have a cosine of 0.99 to Python's, alone and batched", async () => {
    const model = await loadReal('minilm_export.pt2', { quantize: 'int8' });
    const requests = minilm.singles.map(({ args }) => args);
    const alone = await Promise.all(requests.map((request) => model.run(request)));
    const { results, stats } = await together(model, requests);
    expect(stats.modelCalls).toBeLessThan(requests.length);
    for (const [index, { result }] of minilm.singles.entries()) {
      expect(cosine(alone[index], result)).toBeGreaterThanOrEqual(0.99);
      expect(cosine(results[index], result)).toBeGreaterThanOrEqual(0.99);
    }
  });

  test("DistilBERT gives Python's label wherever Python's margin is clear", async () => {
    // A margin is clear if it exceeds the most by which PyTorch's own int8 moves the margin of any of the sentences.
    const marginsOf = (logits) => logits.toArray().map(([negative, positive]) => positive - negative);
    const expected = ops.cat(sst2.singles.map(({ result }) => result.logits));
    const [margins, int8Margins] = [expected, ops.cat(sst2.int8Logits)].map(marginsOf);
    const noise = Math.max(...margins.map((margin, row) => Math.abs(margin - int8Margins[row])));
    const clearRows = [...margins.keys()].filter((row) => Math.abs(margins[row]) > noise);
    expect(clearRows.length).toBeGreaterThanOrEqual(0.75 * margins.length);

    const model = await loadReal('sst2_export.pt2', { quantize: 'int8' });
    const logitsOf = async ({ args }) => (await model.run(args[0])).logits;
    for (const logits of [ops.cat(await Promise.all(sst2.singles.map(logitsOf))), await logitsOf(sst2.padded)]) {
      for (const row of clearRows) {
        expectClose(logits.select(0, row).argmax(), expected.select(0, row).argmax());
        expect(cosine(logits.select(0, row), expected.select(0, row))).toBeGreaterThanOrEqual(0.99);
      }
      expect(cosine(logits, expected)).toBeGreaterThanOrEqual(0.99);
    }
  });

  test("DistilBERT's logits are nearer to Python's than in PyTorch's own int8", async () => {
    const model = await loadReal('sst2_export.pt2', { quantize: 'int8' });
    const ours = await Promise.all(sst2.singles.map(async ({ args }) => (await model.run(args[0])).logits));
    const expected = ops.cat(sst2.singles.map(({ result }) => result.logits));
    const errorOf = (logits) => Math.hypot(...ops.cat(logits).sub(expected).data);
    expect(errorOf(ours)).toBeLessThan(errorOf(sst2.int8Logits));
  });

  test("distilgpt2's scores keep their direction at least as well as in PyTorch's own int8", async () => {
    const past = Array(6).fill(Array(2).fill(tensor([], [1, 12, 0, 64])));
    const [int8, plain] = await Promise.all(
      [{ quantize: 'int8' }, { optimize: false }].map((options) => loadReal('distilgpt2_export.pt2', options)),
    );
    // Softmax ignores an offset common to all scores, and GPT-2's large one would dominate the cosine.
    const centred = ([scores]) => scores.sub(scores.mean());
    for (const [index, tokens] of distilgpt2.tokens.entries()) {
      const [actual, expected] = [await int8.forward([tokens], past), await plain.forward([tokens], past)];
      expect(cosine(centred(actual), centred(expected))).toBeGreaterThanOrEqual(distilgpt2.int8Cosines[index]);
    }
  });
});
