// Finds the objects in a photograph with DETR, and writes a copy with their boxes drawn.
import { imageTensor, load, type Tensor } from 'libtorch-node';
import sharp from 'sharp';

type Box = [left: number, top: number, right: number, bottom: number];
const [input = 'examples/photos/coffee.jpg', output = 'boxes.jpg'] = process.argv.slice(2);

type Detections = { boxes: Tensor<'float32'>; scores: Tensor<'float32'>; classes: Tensor<'int64'> };
const model = await load<[Tensor], Detections>('.cache/real/detr.pt');
const labels: Record<string, string> = JSON.parse(String(model.extraFiles['labels.json']));

const photo = sharp(input).autoOrient().resize(800, 800, { fit: 'inside' });
const { data, info } = await photo.clone().raw().toBuffer({ resolveWithObject: true });
const image = imageTensor(data, { ...info, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225], batch: true });
const { boxes, scores, classes } = await model.forward(image);

const escapeXml = (text: string) => text.replace(/[<&]/g, (character) => `&#${character.charCodeAt(0)};`);
let shapes = '';
const confident = scores.flatten().ge(0.8).nonzero().flatten();
for (const i of Array.from(confident.data, Number)) {
  const [left, top, right, bottom] = boxes.squeeze(0).select(0, i).toArray<Box>();
  const caption = `${labels[String(classes.data[i])]} ${scores.data[i]?.toFixed(2)}`;
  console.log(caption);
  shapes += `<svg x="${100 * left}%" y="${100 * top}%" width="${100 * (right - left)}%" height="${100 * (bottom - top)}%">
    <rect width="100%" height="100%" fill="none" stroke="lime" stroke-width="6"/>
    <text x="8" y="24" font-family="sans-serif" font-size="20" fill="lime">${escapeXml(caption)}</text></svg>`;
}
const overlay = Buffer.from(`<svg width="${info.width}" height="${info.height}">${shapes}</svg>`);
await photo.composite([{ input: overlay }]).toFile(output);
