// The entry of the thread that runs a JavaScript step, so that a step which computes never holds up the server.
import { register } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { inspect } from 'node:util';
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import '../../../index.js';
import { messageOf } from '../../../support/text.js';
import { Tensor } from '../../../values/tensor/tensor.js';
import { ProtocolError, STATUS, withoutPaths } from '../../protocol/errors.js';
import type { NamedTensor, TensorMetadata } from '../../protocol/messages.js';
import type { Failure, FromStep, Outcome, Question, StepSetup, StepTensor, ToStep } from './messages.js';
import { IMPORT_CALL } from './messages.js';
import { tensorsOf, valuesOf } from './values.js';

const port = parentPort as MessagePort;
const setup = workerData as StepSetup;
const running = new Map<number, AbortController>();
const asked = new Map<number, (outcome: Outcome<unknown>) => void>();
let lastQuestion = 0;
let step: (inputs: object, context: object) => unknown;

const send = (message: FromStep) => port.postMessage(message);

/** A step reports a bad request by throwing an error with `status` 400. An error from `infer` keeps its kind. */
function failureOf(thrown: unknown): Failure {
  if (thrown instanceof ProtocolError) return { kind: thrown.kind, message: thrown.message };
  const kind = (thrown as { status?: unknown } | undefined)?.status === 400 ? 'invalid' : 'internal';
  return { kind, message: withoutPaths(messageOf(thrown)), details: inspect(thrown) };
}

async function ask<T>(call: number, question: Question): Promise<T> {
  const outcome = await new Promise<Outcome<unknown>>((resolve) => {
    asked.set(++lastQuestion, resolve);
    send({ type: 'question', call, question: lastQuestion, ...question });
  });
  if ('value' in outcome) return outcome.value as T;
  const { kind, message } = outcome.failure;
  throw Object.assign(new ProtocolError(kind, message), { status: STATUS[kind] });
}

async function infer(call: number, model: unknown, inputs: unknown): Promise<Record<string, unknown>> {
  if (typeof model !== 'string') throw new TypeError("infer takes a model's name, and its inputs by name.");
  // Plain arrays take their dtype from the model.
  const arePlain = !Object.values(inputs ?? {}).every(Tensor.isTensor);
  const known = arePlain ? await ask<TensorMetadata[]>(call, { asks: 'inputs', model }) : [];
  return valuesOf(
    await ask<NamedTensor[]>(call, { asks: 'infer', model, inputs: await tensorsOf(inputs, known, 'inputs') }),
  );
}

async function run({ call, inputs, parameters, warmup }: ToStep & { type: 'run' }): Promise<StepTensor[]> {
  const controller = new AbortController();
  running.set(call, controller);
  const context = { infer: infer.bind(undefined, call), signal: controller.signal, parameters, warmup };
  try {
    const result = await step(valuesOf(inputs), context);
    return await tensorsOf(result, setup.outputs, 'result');
  } finally {
    running.delete(call);
  }
}

async function importStep(): Promise<StepTensor[]> {
  register(pathToFileURL(join(__dirname, 'resolve.mjs')));
  const exported = (await import(pathToFileURL(setup.file).href)).default;
  // A module that was compiled to CommonJS has its default export one level down.
  step = exported?.default ?? exported;
  if (typeof step !== 'function') throw new Error('Its default export must be a function.');
  return [];
}

function finish(call: number, work: Promise<StepTensor[]>): void {
  work.then(
    (value) => send({ type: 'done', call, outcome: { value } }),
    (thrown) => send({ type: 'done', call, outcome: { failure: failureOf(thrown) } }),
  );
}

port.on('message', (message: ToStep) => {
  if (message.type === 'run') finish(message.call, run(message));
  else if (message.type === 'ping') finish(message.call, Promise.resolve([]));
  else if (message.type === 'abort') running.get(message.call)?.abort();
  else {
    asked.get(message.question)?.(message.outcome);
    asked.delete(message.question);
  }
});

finish(IMPORT_CALL, importStep());
