// Answers several questions at once, with a file from `libtorch-node export`. The generations run as one batch.
import { load } from 'libtorch-node';
import { generator } from 'libtorch-node/generate';

const [file, ...questions] = process.argv.slice(2);
if (!file || questions.length === 0) throw new Error('Give a model file, and then one or more questions.');

const lm = generator(await load(file));

async function answer(content: string, isShownLive: boolean): Promise<string> {
  let whole = '';
  for await (const { text } of lm.generate([{ role: 'user', content }], { maxTokens: 32 })) {
    if (isShownLive) process.stdout.write(text);
    else whole += text;
  }
  return whole;
}

console.log((await Promise.all(questions.map((question, index) => answer(question, index === 0)))).join('\n\n'));
const { tokens, modelCalls } = lm.stats();
console.error(`${tokens} tokens from ${modelCalls} model calls`);
