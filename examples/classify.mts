// Classifies each photograph with ResNet-18.
import { imageTensor, load, type Tensor } from 'libtorch-node';
import sharp from 'sharp';

const model = await load<[Tensor], Tensor<'float32'>>('.cache/real/resnet18.pt');
const labels: string[] = JSON.parse(String(model.extraFiles['labels.json']));

async function read(file: string) {
  const { data, info } = await sharp(file).autoOrient().resize(224, 224).raw().toBuffer({ resolveWithObject: true });
  return imageTensor(data, { ...info, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] });
}

const files = process.argv.slice(2);
const requests = await Promise.all(files.map(async (file) => [await read(file)] as const));

for (const [i, logits] of (await model.batch(requests, { stack: true })).entries()) {
  const [score, label] = logits.softmax(0).max(0);
  console.log(`${files[i]}: ${labels[Number(label.item())]} (${score.item().toFixed(2)})`);
}
