// This file re-exports the CommonJS build, so that `import` and `require` get the same classes and native handles.
export type * from './index.js';
export {
  Batcher,
  configure,
  flatten,
  imageTensor,
  load,
  loadSync,
  Method,
  Model,
  memory,
  ops,
  releaseCachedMemory,
  runtime,
  ScriptObject,
  Sequence,
  Tensor,
  TorchError,
  tensor,
  unflatten,
} from './index.js';
