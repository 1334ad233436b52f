// Reads handwritten digits that the model never saw in training, one by one and then in batches.
// models/demo/digits.py trained the model.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { load, type Tensor } from 'libtorch-node';

type Reading = { digit: Tensor<'int64'>; confidence: Tensor<'float32'> };
type HeldOut = { pixels: number[][][]; labels: number[]; predictions: number[] };

const folder = join(__dirname, '..', 'models', 'demo');
const heldOut: HeldOut = JSON.parse(readFileSync(join(folder, 'digits.json'), 'utf8'));

async function main() {
  await using model = await load<[{ pixels: number[][][] }], Reading>(join(folder, 'digits.pt'));
  console.log(`\n${model.signature}  on ${model.device}\n`);

  const samples = heldOut.pixels.map((image) => ({ pixels: [image] }));
  const batcher = model.batcher({ maxBatchSize: 64 });
  const singly = async () => {
    const readings: Reading[] = [];
    for (const sample of samples) readings.push(await model.forward(sample));
    return readings;
  };
  const batched = () => Promise.all(samples.map((sample) => batcher.call(sample)));

  draw((await singly()).slice(0, 4));
  console.log(`\n${samples.length} held-out digits:`);
  await report('one by one', singly);
  await report('batched', batched);
  const { requests, modelCalls } = batcher.stats();
  console.log(`\nThe batcher answered ${requests} requests with ${modelCalls} model calls.`);
  console.log('Data: Optical Recognition of Handwritten Digits, E. Alpaydin and C. Kaynak (UCI, CC BY 4.0).');
}

function draw(readings: Reading[]) {
  const printRow = (cells: string[]) => console.log(cells.map((cell) => cell.padEnd(19)).join(''));
  const shade = (ink: number) => ' ░▒▓█'.charAt(Math.round(ink / 4)).repeat(2);
  for (let y = 0; y < 8; y++) printRow(readings.map((_, i) => heldOut.pixels[i]?.[y]?.map(shade).join('') ?? ''));
  printRow(readings.map(({ digit, confidence }) => `  ${digit.item()} (${percent(confidence.item())})`));
}

/** Prints the median of several rounds, because the first ones warm up. */
async function report(title: string, readAll: () => Promise<Reading[]>) {
  const times: number[] = [];
  let readings: Reading[] = [];
  for (let round = 0; round < 41; round++) {
    const start = performance.now();
    readings = await readAll();
    times.push(performance.now() - start);
  }
  const microseconds = ((times.sort((a, b) => a - b)[20] ?? 0) * 1000) / readings.length;
  const share = (digits: number[]) =>
    percent(readings.filter(({ digit }, i) => Number(digit.item()) === digits[i]).length / readings.length);
  console.log(
    `  ${title.padEnd(10)} ${microseconds.toFixed(1).padStart(7)} µs a digit, ` +
      `${share(heldOut.labels)} correct, ${share(heldOut.predictions)} the same as in Python`,
  );
}

const percent = (share: number) => `${(100 * share).toFixed(1)}%`;

main();
