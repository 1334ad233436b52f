import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { onAbort } from '../../../support/abort.js';
import { messageOf } from '../../../support/text.js';
import { ProtocolError, toProtocolError, withoutPaths } from '../../protocol/errors.js';
import { type FromStep, IMPORT_CALL, type Question, type StepSetup, type StepTensor, type ToStep } from './messages.js';

/** Answers a running step's queries: another model's inputs, or an inference by that model. */
export type QuestionHandler = (question: Question) => unknown;

interface PendingCall {
  resolve(outputs: StepTensor[]): void;
  reject(error: unknown): void;
  readonly onQuestion: QuestionHandler | undefined;
}

type Job = Omit<ToStep & { type: 'run' }, 'type' | 'call'>;

/** A worker thread that has imported a step's module. A thread that has ended cannot be restarted. */
export class StepWorker {
  /** Settles when the module has been imported. */
  readonly ready: Promise<unknown>;
  hasEnded = false;
  readonly #worker: Worker;
  readonly #calls = new Map<number, PendingCall>();
  #lastCall = IMPORT_CALL;

  /** `onCrash` is called if the thread ends without a call of `end`. */
  constructor(setup: StepSetup, onCrash: (cause: unknown) => void) {
    // The server's own flags, such as --input-type, are not meant for the step.
    this.#worker = new Worker(join(__dirname, 'step-thread.js'), { workerData: setup, execArgv: [] });
    const crash = (cause: unknown) => {
      if (this.hasEnded) return;
      onCrash(cause);
      void this.end(
        new ProtocolError('internal', `The step's thread ended: ${withoutPaths(messageOf(cause))}`, { cause }),
      );
    };
    this.#worker.on('message', (message: FromStep) => this.#receive(message));
    this.#worker.on('error', crash).on('exit', (code) => crash(`it exited with ${code}.`));
    this.ready = this.#expect(IMPORT_CALL, undefined);
    this.ready.catch((error) => this.end(error));
  }

  get pending(): number {
    return this.#calls.size;
  }

  async run(job: Job, signal: AbortSignal, onQuestion: QuestionHandler): Promise<StepTensor[]> {
    signal.throwIfAborted();
    const call = ++this.#lastCall;
    const answer = this.#expect(call, onQuestion);
    const stopListening = onAbort(signal, () => {
      this.#take(call)?.reject(signal.reason);
      this.#send({ type: 'abort', call });
    });
    const start = () => this.#calls.has(call) && this.#send({ type: 'run', call, ...job });
    this.ready.then(start).catch((error) => this.#take(call)?.reject(error));
    try {
      return await answer;
    } finally {
      stopListening();
    }
  }

  /** Resolves when the thread's event loop has turned, or the thread has ended. */
  async ping(): Promise<void> {
    const call = ++this.#lastCall;
    this.#send({ type: 'ping', call });
    await this.#expect(call, undefined).catch(() => {});
  }

  /** Calls that are still running reject with `reason`. */
  async end(reason: unknown): Promise<void> {
    this.hasEnded = true;
    for (const call of [...this.#calls.keys()]) this.#take(call)?.reject(reason);
    await this.#worker.terminate();
  }

  #expect(call: number, onQuestion: QuestionHandler | undefined): Promise<StepTensor[]> {
    return new Promise((resolve, reject) => {
      if (this.hasEnded) throw new ProtocolError('unavailable', "The step's thread has ended.");
      // An idle step does not keep the process alive.
      if (this.#calls.size === 0) this.#worker.ref();
      this.#calls.set(call, { resolve, reject, onQuestion });
    });
  }

  #take(call: number): PendingCall | undefined {
    const taken = this.#calls.get(call);
    if (this.#calls.delete(call) && this.#calls.size === 0) this.#worker.unref();
    return taken;
  }

  #send(message: ToStep): void {
    this.#worker.postMessage(message);
  }

  #receive(message: FromStep): void {
    // The step's own code can post to this port too.
    if (message?.type === 'question') void this.#answer(message);
    if (message?.type !== 'done') return;
    const { outcome } = message;
    const call = this.#take(message.call);
    if ('value' in outcome) call?.resolve(outcome.value);
    else
      call?.reject(
        new ProtocolError(outcome.failure.kind, outcome.failure.message, { cause: outcome.failure.details }),
      );
  }

  async #answer(message: FromStep & { type: 'question' }): Promise<void> {
    const { question } = message;
    try {
      const onQuestion = this.#calls.get(message.call)?.onQuestion;
      if (!onQuestion) throw new ProtocolError('cancelled', 'The request is over.');
      this.#send({ type: 'answer', question, outcome: { value: await onQuestion(message) } });
    } catch (thrown) {
      const { kind, message } = toProtocolError(thrown);
      this.#send({ type: 'answer', question, outcome: { failure: { kind, message } } });
    }
  }
}
