/// <reference lib="esnext.disposable" preserve="true" />
export { type Classification, type Classifier, type ClassifyOptions, classifier } from './classifier.js';
export type { Picture, Pixels, Samples, Sound, TaskOptions } from './common/inputs.js';
export { type Detection, type DetectOptions, type Detector, detector } from './detector.js';
export { type Embedder, type EmbedOptions, embedder } from './embedder.js';
export { type Ranking, type Reranker, type RerankOptions, reranker } from './reranker.js';
export { type Tagger, tagger } from './tagger.js';
export type { Entity } from './text/entities.js';
export { type Segment, type TranscribeOptions, type Transcriber, type Transcript, transcriber } from './transcriber.js';
