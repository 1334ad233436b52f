// Names what each photograph shows.
import { readFile } from 'node:fs/promises';
import { load } from 'libtorch-node';
import { classifier } from 'libtorch-node/tasks';

const [file, ...photos] = process.argv.slice(2);
if (!file) throw new Error('Give a model file, and then some photographs.');

const { classify } = classifier(await load(file));
const answers = await Promise.all(photos.map(async (photo) => classify(await readFile(photo))));
for (const [index, [best]] of answers.entries())
  console.log(`${photos[index]}: ${best?.label} (${best?.score.toFixed(2)})`);
