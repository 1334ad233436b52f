export type {
  AccessLogEntry,
  HandlerOptions,
  InferenceHandler,
  InferenceServer,
  ModelPath,
  ModelPaths,
  ServeOptions,
  TlsOptions,
} from './index.js';
export { createHandler, serve } from './index.js';
