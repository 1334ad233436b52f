// Answers a question from the .md and .txt files of a folder: it finds passages, reranks them, and shows the best to a chat model.
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { load } from 'libtorch-node';
import { generator, tokenizer } from 'libtorch-node/generate';
import { embedder, reranker } from 'libtorch-node/tasks';

const [embeddings, reranking, chat, folder, question] = process.argv.slice(2);
if (!embeddings || !reranking || !chat || !folder || !question) {
  throw new Error('Give an embedder, a reranker, a chat model, a folder and a question.');
}

const model = await load(embeddings);
const passages: { name: string; text: string }[] = [];
for (const name of (await readdir(folder, { recursive: true })).filter((each) => /\.(md|txt)$/.test(each))) {
  const pieces = await tokenizer(model).split(await readFile(join(folder, name), 'utf8'), {
    maxTokens: 128,
    overlap: 16,
  });
  for (const { text } of pieces) passages.push({ name, text });
}

const [asked = [], ...vectors] = await embedder(model).embed([question, ...passages.map(({ text }) => text)]);
const likeness = vectors.map((vector) => vector.reduce((sum, value, index) => sum + value * (asked[index] ?? 0), 0));
const near = passages
  .map((each, index) => ({ ...each, likeness: likeness[index] ?? 0 }))
  .sort((a, b) => b.likeness - a.likeness)
  .slice(0, 20);
const ranked = await reranker(await load(reranking)).rerank(
  question,
  near.map(({ text }) => text),
  { topK: 2 },
);
const best = ranked.flatMap(({ index }) => near[index] ?? []);

const content = `${best.map(({ text }) => text.trim()).join('\n\n')}\n\nAnswer from the text above. ${question}`;
for await (const { text } of generator(await load(chat)).generate([{ role: 'user', content }], { maxTokens: 80 })) {
  process.stdout.write(text);
}
console.log(`\n\nFrom ${[...new Set(best.map(({ name }) => name))].join(' and ')}.`);
