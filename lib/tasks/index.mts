export type * from './index.js';
export { classifier, detector, embedder, reranker, tagger, transcriber } from './index.js';
