import { times } from './report.js';

/** Our speed as a multiple of each other side's; NaN where that side did not run. */
export interface Bar {
  title: string;
  python: number;
  openvino: number;
  onnx: number;
}

const SERIES = [
  ['python', 'against the better Python', '#2b6cb0'],
  ['openvino', 'against OpenVINO', '#2f855a'],
  ['onnx', 'against onnxruntime-node', '#c05621'],
] as const;
const [WIDTH, LEFT, TOP, ROW] = [760, 220, 56, 50];

/** Bars from 1× on a logarithmic axis, so that a loss is as long as the matching win. */
export function drawChart(bars: readonly Bar[]): string {
  const ticks = [0.5, 1, 2, 4];
  const x = (ratio: number) => Math.round(LEFT + (Math.log2(Math.min(Math.max(ratio, 0.5), 5)) + 1) * 145);
  const bottom = TOP + bars.length * ROW;
  const label = (left: number, top: number, text: string, anchor = 'start') =>
    `<text x="${left}" y="${top}" text-anchor="${anchor}">${text}</text>`;
  const box = (left: number, top: number, width: number, fill: string) =>
    `<rect x="${left}" y="${top}" width="${width}" height="13" fill="${fill}"/>`;
  const parts = [
    ...SERIES.flatMap(([, name, fill], index) => [
      box(LEFT + index * 180, 26, 13, fill),
      label(LEFT + index * 180 + 19, 37, name),
    ]),
    ...ticks.flatMap((tick) => [
      `<path d="M${x(tick)} ${TOP - 6}V${bottom}" stroke="${tick === 1 ? '#333' : '#ddd'}"/>`,
      label(x(tick), bottom + 16, `${tick}×`, 'middle'),
    ]),
    ...bars.flatMap((bar, row) => [
      label(LEFT - 8, TOP + row * ROW + 25, bar.title, 'end'),
      ...SERIES.flatMap(([key, , fill], index) => {
        const [ratio, top] = [bar[key], TOP + row * ROW + index * 14];
        if (Number.isNaN(ratio)) return [];
        const text =
          ratio < 1 ? label(x(ratio) - 4, top + 11, times(ratio), 'end') : label(x(ratio) + 4, top + 11, times(ratio));
        return [box(Math.min(x(1), x(ratio)), top, Math.abs(x(ratio) - x(1)), fill), text];
      }),
    ]),
  ];
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${bottom + 28}" font-family="sans-serif" font-size="12">
<title>Speed of libtorch-node as a multiple of other runtimes</title>
<rect width="100%" height="100%" fill="#fff"/>
${label(LEFT, 16, 'Speed of libtorch-node: right of 1× is faster')}
${parts.join('\n')}
</svg>
`;
}
