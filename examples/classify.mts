// Names what is in each photograph, with ResNet-18.
import { imageTensor, load, type Tensor } from 'libtorch-node';
import sharp from 'sharp';

const model = await load<[Tensor], Tensor>('.cache/real/resnet18.pt');
const labels: string[] = JSON.parse(String(model.extraFiles['labels.json']));

async function read(file: string) {
  const { data, info } = await sharp(file).autoOrient().resize(224, 224).raw().toBuffer({ resolveWithObject: true });
  return imageTensor(data, { ...info, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] });
}

const files = process.argv.slice(2);
const requests = await Promise.all(files.map(async (file) => [await read(file)] as const));

for (const [i, result] of (await model.batch(requests, { stack: true })).entries()) {
  const logits = result.toArray() as number[];
  console.log(`${files[i]}: ${labels[logits.indexOf(Math.max(...logits))]}`);
}
