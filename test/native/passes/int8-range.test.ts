import { test } from 'vitest';
import { loadSync, tensor } from '../../../dist/index.js';
import { noise } from '../../fuzz/programs.js';
import { expectClose } from '../../helpers/index.js';
import { scriptFile } from '../../helpers/script-file.js';

// Activations near 255 times weights near 127 overflow the 16-bit sums of PyTorch's x86 engine on a CPU without VNNI.
test.runIf(process.arch === 'x64').each([
  ['conv3d', 'conv3d', '[1, 1, 1], [1, 0, 1], [1, 1, 1], 1', 'torch.conv3d(x, w, b, [1, 1, 1], [1, 0, 1])'],
  [
    'conv3d_relu',
    'conv3d',
    '[2, 1, 1], [0, 0, 0], [1, 1, 2], 1',
    'torch.relu(torch.conv3d(x, w, b, [2, 1, 1], [0, 0, 0], [1, 1, 2]))',
  ],
  [
    'conv_transpose3d',
    'conv_transpose3d',
    '[2, 1, 1], [0, 1, 0], [1, 0, 0], [1, 1, 1], 1',
    'torch.conv_transpose3d(x, w, b, [2, 1, 1], [0, 1, 0], [1, 0, 0])',
  ],
])('quantized::%s does not overflow on eight-bit activations', (operator, packer, geometry, inFloat32) => {
  const [step, zeroPoint, quint8, qint8] = [0.5, 124, 13, 12];
  const bright = (count, seed) => noise(count, seed).map((value) => 0.9 + value / 10);
  const file = scriptFile(
    [
      `qx = torch.quantize_per_tensor(x, ${1 / 255}, 0, ${quint8})`,
      `qw = torch.quantize_per_tensor(self.w, ${1 / 127}, 0, ${qint8})`,
      'x, w, b = torch.dequantize(qx), torch.dequantize(qw), self.b',
      `y = ops.quantized.${operator}(qx, ops.quantized.${packer}_prepack(qw, b, ${geometry}), ${step}, ${zeroPoint})`,
      `return [torch.dequantize(y), ${inFloat32}]`,
    ],
    {
      w: { shape: [8, 8, 2, 2, 2], data: bright(512, 1) },
      // The first bias makes a channel negative, for the ReLU to clip.
      b: { shape: [8], data: Float32Array.of(-60, 0, 1, 2, 3, 4, 5, 6) },
    },
  );
  const [actual, expected] = loadSync(file, { device: 'cpu' }).forwardSync(tensor(bright(480, 2), [1, 8, 3, 4, 5]));
  expectClose(actual, expected, { atol: step, rtol: 0 });
});
