import { InvalidArgumentError } from 'commander';

/** The names of python/exporter/tasks.py, each with the other names that people know it by. */
const ALIASES: Record<string, string[]> = {
  embeddings: ['embedding', 'feature-extraction', 'sentence-similarity'],
  'text-classification': ['classification', 'sentiment-analysis'],
  reranking: ['text-ranking'],
  'token-classification': ['ner'],
  'image-classification': [],
  'image-embeddings': ['image-feature-extraction', 'zero-shot-image-classification'],
  'object-detection': ['detection'],
  'text-generation': [],
  'text2text-generation': ['translation', 'summarization'],
  'automatic-speech-recognition': ['speech-to-text'],
};

export const TASKS = Object.keys(ALIASES);

export function parseTask(text: string): string {
  const task = TASKS.find((name) => name === text || ALIASES[name]?.includes(text));
  if (task === undefined)
    throw new InvalidArgumentError(`Export does not know this task. It must be one of ${TASKS.join(', ')}.`);
  return task;
}
