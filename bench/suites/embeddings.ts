// From raw text to MiniLM's vectors, beside transformers.js.
import { dirname, join } from 'node:path';
import { installedPackages } from '../../scripts/npm-packages.js';
import { exportedFile } from '../../scripts/real.js';
import { corpusFile } from '../support/files.js';
import { printTable, times } from '../support/report.js';
import { compareProcesses } from '../support/side.js';

const PEER = '@huggingface/transformers';
const PEER_VERSION = '4.3.2';
/** Its speed and memory depend on the size of its batches more than on anything else. */
const PEER_BATCHES = ['1', '8', '32'];
const ROUNDS = 3;

const folder = dirname(corpusFile());
const [texts, onnxModel] = [join(folder, 'texts.json'), join(folder, 'onnx-model')];
const file = exportedFile('sentence-transformers/all-MiniLM-L6-v2');
const library = join(installedPackages('transformers', [`${PEER}@${PEER_VERSION}`]), PEER);

for (const precision of ['float32', 'int8']) {
  const peers = PEER_BATCHES.map((size) => [texts, 'once', onnxModel, precision, library, size]);
  const figures = compareProcesses('embed.ts', [[texts, 'once', file, precision], ...peers], ROUNDS);
  const [ourRate = NaN, ourMemory = NaN, , ourValue = NaN] = figures[0] ?? [];
  const titles = ['Ours', ...PEER_BATCHES.map((size) => `transformers.js, sorted batches of ${size}`)];
  const rows = figures.map(([rate = NaN, memory = NaN, stall = NaN, value = NaN], side) => {
    const agrees = Math.abs(value - ourValue) < (precision === 'int8' ? 0.02 : 1e-4);
    if (!agrees) throw new Error(`The sides disagree: ${ourValue} against ${value}`);
    const [speed, size] = side === 0 ? ['', ''] : [times(ourRate / rate), times(ourMemory / memory)];
    return [titles[side] ?? '', rate.toFixed(0), speed, `${memory.toFixed(0)} MiB`, size, `${stall.toFixed(0)} ms`];
  });
  const columns = ['Texts a second', 'Ours over theirs', 'Peak memory', 'Ours over theirs', 'Longest stall'];
  printTable([`512 paragraphs, ${precision}`, ...columns], rows);
}

const [[early = NaN, late = NaN] = []] = compareProcesses('embed.ts', [[texts, 'sustained', file, 'int8']], 1);
const peaks = [early, late].map((peak) => `${peak.toFixed(0)} MiB`);
printTable(['Short texts in int8', 'After 10,000', 'After 100,000'], [['Peak memory', ...peaks]]);
