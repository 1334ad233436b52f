// Finds the objects in a photograph, and writes a copy with their boxes drawn.
import { readFile } from 'node:fs/promises';
import { load } from 'libtorch-node';
import { detector } from 'libtorch-node/tasks';
import sharp from 'sharp';

const [file, photo, output] = process.argv.slice(2);
if (!file || !photo || !output) throw new Error('Give a model file, a photograph, and the file to write.');

const objects = await detector(await load(file)).detect(await readFile(photo), { threshold: 0.8 });
for (const { label, score } of objects) console.log(label, score.toFixed(2));

const { width, height } = (await sharp(photo).metadata()).autoOrient;
const outline = objects.map(({ box }) => `M${box.xmin} ${box.ymin}H${box.xmax}V${box.ymax}H${box.xmin}Z`).join('');
const boxes = `<svg width="${width}" height="${height}"><path d="${outline}" fill="none" stroke="lime" stroke-width="3"/></svg>`;
await sharp(photo)
  .autoOrient()
  .composite([{ input: Buffer.from(boxes) }])
  .toFile(output);
