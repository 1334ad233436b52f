// The networks that bench/architectures.py writes, with their inputs.
import { floats, type InputSpec } from './workloads.js';

const IMAGE = floats('x', [1, 3, 224, 224]);
export const ids = (tokens: number): InputSpec => ({
  name: 'x',
  dtype: 'int64',
  shape: [1, tokens],
  offset: 2000,
  scale: 7,
});

export type Architecture = readonly [file: string, title: string, input: InputSpec];
export const ARCHITECTURES: Architecture[] = [
  ['mlp', 'MLP, 256-1024-1024-10', floats('x', [1, 256])],
  ['lstm', 'LSTM, 2 x 256, 50 steps', floats('x', [1, 50, 256])],
  ['mobilenet', 'MobileNetV2', IMAGE],
  ['resnet18', 'ResNet-18', IMAGE],
  ['resnet50', 'ResNet-50', IMAGE],
  ['convnext', 'ConvNeXt-T', IMAGE],
  ['vit', 'ViT, 6 x 384', IMAGE],
  ['bert32', 'BERT, 6 x 384, 32 tokens', ids(32)],
  ['bert128', 'BERT, 6 x 384, 128 tokens', ids(128)],
  ['gpt2', 'GPT-2, 4 layers, 16 tokens', ids(16)],
  ['llama', 'Llama, 8 x 576, 16 tokens', ids(16)],
  ['wav2vec2', 'wav2vec2, 6 x 384, 1 s', floats('x', [1, 16_000])],
];
