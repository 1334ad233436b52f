export type {
  HandlerOptions,
  InferenceHandler,
  InferenceServer,
  ModelPath,
  ModelPaths,
  ServeOptions,
} from './index.js';
export { createHandler, serve } from './index.js';
