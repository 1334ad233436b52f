// `run` on pictures and sounds, for a file that `export` made.
import { closeSync, openSync, readSync, statSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import type { Model } from '../../index.js';
import { say } from '../../install/progress.js';
import type { TorchError } from '../../support/errors.js';
import { messageOf } from '../../support/text.js';
import { classifier, detector, embedder, transcriber } from '../../tasks/index.js';
import { pictureFormatOf } from '../../tasks/pictures/header.js';
import { isSoundFile } from '../../tasks/sound/header.js';
import { printable } from '../output.js';
import { badInput } from './errors.js';
import { isSafetensors } from './named-arrays.js';
import { printResult } from './result-line.js';

export interface MediaFlags {
  language?: string;
  threshold?: number;
  topK?: number;
}

interface MediaTask {
  readonly flags: readonly (keyof MediaFlags)[];
  run(model: Model, file: Buffer, flags: MediaFlags): Promise<unknown>;
}

/** By the task that the model was exported for. */
const TASKS = new Map<string | undefined, MediaTask>([
  [
    'image-classification',
    { flags: ['topK'], run: (model, file, { topK }) => classifier(model).classify(file, { topK }) },
  ],
  [
    'image-embeddings',
    {
      flags: [],
      run: async (model, file) => ({ embedding: (await embedder(model).embed(file)).map((row) => [...row]) }),
    },
  ],
  [
    'object-detection',
    { flags: ['threshold'], run: (model, file, { threshold }) => detector(model).detect(file, { threshold }) },
  ],
  [
    'automatic-speech-recognition',
    { flags: ['language'], run: (model, file, { language }) => transcriber(model).transcribe(file, { language }) },
  ],
]);

/** How many files are worked on ahead of the output. */
const READ_AHEAD = 8;

/** Only a regular file is looked into, since reading from a pipe would take its first bytes away. */
export function isMediaFile(path: string): boolean {
  try {
    if (!statSync(path).isFile()) return false;
    const [head, descriptor] = [Buffer.alloc(16), openSync(path, 'r')];
    readSync(descriptor, head);
    closeSync(descriptor);
    // A .safetensors file begins with a length, whose bytes could be any signature.
    return !isSafetensors(head) && (pictureFormatOf(head) !== undefined || isSoundFile(head));
  } catch {
    // Whoever reads the input will report why it cannot be read.
    return false;
  }
}

export function mediaTaskOf(model: Model): MediaTask {
  const task = TASKS.get(model.manifest.get('task'));
  if (task) return task;
  throw badInput(`A picture or a sound needs a file that export made for one of ${[...TASKS.keys()].join(', ')}.`);
}

/** Prints a line for each file. A failure keeps its place, so that result N always answers file N. */
export async function runMedia(model: Model, paths: readonly string[], flags: MediaFlags): Promise<void> {
  const task = mediaTaskOf(model);
  const answer = (path: string) =>
    readFile(path)
      .then((file) => task.run(model, file, flags))
      .catch((error: Partial<TorchError>) => {
        process.exitCode = 1;
        say(printable(`${path}: ${messageOf(error)}`));
        return { error: { file: path, code: error.code, message: messageOf(error) } };
      });
  const unprinted: Promise<unknown>[] = [];
  for (const path of paths) if (unprinted.push(answer(path)) > READ_AHEAD) await printResult(await unprinted.shift());
  for (const each of unprinted) await printResult(await each);
}
