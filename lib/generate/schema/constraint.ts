// Holds one generation to a JSON Schema. The work is on a thread, since compiling a grammar can take seconds.
import { join } from 'node:path';
import type { Piscina } from 'piscina';
import { TorchError } from '../../support/errors.js';
import { getOrInsert, isPlainObject } from '../../support/objects.js';
import { optionalPackage } from '../../support/optional-package.js';
import { messageOf } from '../../support/text.js';
import { argumentError, reading } from '../../values/input/mismatch.js';
import { isSet, setBit } from './bitmask.js';
import { readVocabulary, type Vocabulary } from './vocabulary.js';
import type { Reply, Task, WorkerData } from './worker.js';

const MAX_SCHEMA_CHARACTERS = 64_000;
const MAX_SCHEMA_DEPTH = 64;
const MAX_TASK_MS = 20_000;
/** An idle thread ends after this, and gives its memory back. */
const IDLE_MS = 60_000;

const refusal = (problem: string, cause?: unknown) =>
  new TorchError('ERR_TORCH_ARGUMENT', `options.schema: ${problem}`, { cause });

/** One for each tokenizer. It takes one task at a time, so that the time limit is that task's own. */
class GrammarThread {
  readonly vocabulary: Vocabulary;
  readonly #pool: Piscina<Task, Reply>;
  #last: Promise<unknown> = Promise.resolve();

  constructor(tokenizerFile: Buffer) {
    const library = optionalPackage<string>('@mlc-ai/web-xgrammar', require.resolve);
    this.vocabulary = readVocabulary(String(tokenizerFile));
    this.#pool = new (require('piscina') as typeof import('piscina')).Piscina({
      filename: join(__dirname, 'worker.js'),
      name: 'run',
      workerData: { library, vocabulary: this.vocabulary } satisfies WorkerData,
      minThreads: 0,
      maxThreads: 1,
      idleTimeout: IDLE_MS,
      recordTiming: false,
      execArgv: [],
    });
    // A thread that fails to start is reported as an event. `destroy` fails its task, and the pool stays usable.
    this.#pool.on('error', () => void this.#pool.destroy());
  }

  /** `makeTask` is called when its turn comes, and gives nothing if the work is not wanted any more. */
  run(makeTask: () => Task | undefined): Promise<Reply | undefined> {
    const reply = this.#last.then(() => this.#runNow(makeTask()));
    this.#last = reply.catch(() => {});
    return reply;
  }

  async #runNow(task: Task | undefined): Promise<Reply | undefined> {
    // Aborting a task ends the thread, and the next task starts a new one.
    const controller = new AbortController();
    const timer = setTimeout(() => controller.abort(), MAX_TASK_MS);
    try {
      return task && (await this.#pool.run(task, { signal: controller.signal }));
    } catch (cause) {
      // After a failure in WebAssembly, its memory cannot be trusted.
      await this.#pool.destroy();
      const problem = controller.signal.aborted ? `it took over ${MAX_TASK_MS / 1000} s` : messageOf(cause);
      throw refusal(`it could not be compiled (${problem}). Make it smaller or simpler.`, cause);
    } finally {
      clearTimeout(timer);
    }
  }
}

function serialize(schema: unknown): string {
  if (!isPlainObject(schema) && typeof schema !== 'boolean')
    throw argumentError('options.schema', 'a JSON Schema', schema);
  const depths = new Map<unknown, number>();
  let values = 0;
  // The limits are checked on the way, since a few objects that share their parts can stand for an enormous text.
  const json = JSON.stringify(schema, function (this: unknown, _key, value: unknown) {
    const depth = (depths.get(this) ?? 0) + 1;
    if (depth > MAX_SCHEMA_DEPTH) throw refusal(`it nests more than ${MAX_SCHEMA_DEPTH} deep.`);
    if (typeof value === 'object') depths.set(value, depth);
    return ++values > MAX_SCHEMA_CHARACTERS ? undefined : value;
  });
  if (values <= MAX_SCHEMA_CHARACTERS && json.length <= MAX_SCHEMA_CHARACTERS) return json;
  throw refusal(`it is too large. As JSON it may have ${MAX_SCHEMA_CHARACTERS} characters.`);
}

const threads = new WeakMap<Buffer, GrammarThread>();
let generations = 0;

export class Constraint {
  /** The text ends with one of these once it is complete. */
  readonly endTokens: number[];
  readonly #generation = generations++;
  readonly #schema: string;
  readonly #thread: GrammarThread;
  #isClosed = false;

  constructor(tokenizerFile: Buffer | undefined, schema: unknown, endTokens: readonly number[]) {
    if (!tokenizerFile) throw refusal("this model's file holds no tokenizer, so its tokens have no text.");
    this.#schema = reading('options.schema', () => serialize(schema));
    this.#thread = getOrInsert(threads, tokenizerFile, () => new GrammarThread(tokenizerFile));
    // Without an end token, any token that has no text will do.
    this.endTokens = endTokens.length > 0 ? [...endTokens] : [this.#thread.vocabulary.tokens.indexOf('')];
    if (this.endTokens[0] === -1) throw refusal('the model has no end token. Give the generator endTokens.');
  }

  /** For each answer so far, a bit for each token that may come next. */
  async allowedAfter(answers: readonly (readonly number[])[]): Promise<Int32Array[]> {
    const task: Task = { kind: 'masks', generation: this.#generation, schema: this.#schema, answers };
    const reply = await this.#thread.run(() => (this.#isClosed ? undefined : task));
    if (reply && 'problem' in reply) throw new TorchError('ERR_TORCH_ARGUMENT', reply.problem);
    return reply?.masks.map((mask) => this.#withEndTokens(mask)) ?? [];
  }

  close(): void {
    this.#isClosed = true;
    this.#thread.run(() => ({ kind: 'close', generation: this.#generation })).catch(() => {});
  }

  #withEndTokens(given: Int32Array): Int32Array {
    const end = this.#thread.vocabulary.tokens.length;
    const mask = new Int32Array(Math.max(given.length, (Math.max(...this.endTokens) >> 5) + 1));
    mask.set(given);
    const mayEnd = isSet(mask, end);
    // The engine's own two tokens follow the vocabulary's last.
    for (const token of [end, end + 1]) setBit(mask, token, false);
    for (const token of this.endTokens) setBit(mask, token, mayEnd);
    return mask;
  }
}
