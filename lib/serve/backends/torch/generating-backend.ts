import {
  type Generation,
  type GeneratorOptions,
  generator,
  type Prompt,
  type TextGenerator,
  type Token,
  tokenizer,
} from '../../../generate/index.js';
import type { Method } from '../../../model/method.js';
import type { Model } from '../../../model/model.js';
import { hasCode, TooLongError, TorchError } from '../../../support/errors.js';
import { messageOf } from '../../../support/text.js';
import { elementReader } from '../../../values/tensor/elements.js';
import { Tensor } from '../../../values/tensor/tensor.js';
import { unknownName } from '../../binding/contract.js';
import { badInput, invalid, TooLongRefusal } from '../../protocol/errors.js';
import {
  DATATYPE_OF,
  DTYPE_OF,
  describeTensor,
  type InferRequest,
  type NamedTensor,
  type TensorMetadata,
} from '../../protocol/messages.js';
import { Pending } from '../../protocol/waiting.js';
import type { Backend, BackendContext, Scope } from '../backend.js';
import { generateOptions, nested, withClientNames } from './generation-settings.js';

const PROMPTS = [describeTensor('text_input', 'BYTES', [1]), describeTensor('input_ids', 'INT64', [-1])];

/** The most elements in a prompt or a setting. It is larger than any model's context. */
const MAX_ELEMENTS = 2 ** 21;

const OUTPUTS = [
  describeTensor('text_output', 'BYTES', [1]),
  describeTensor('output_ids', 'INT64', [-1]),
  describeTensor('finish_reason', 'BYTES', [1]),
];

function inputsOf(method: Method): TensorMetadata[] {
  const { signature, tensors } = method;
  return signature.parameters.map(({ name }) => {
    const { dtype, shape } = tensors[name] ?? {};
    return describeTensor(name, dtype && DATATYPE_OF[dtype], shape);
  });
}

/** The method that takes an encoder's inputs, such as audio. Undefined for a text encoder, which reads the prompt. */
function encoderEntryOf(model: Model): Method | undefined {
  const name = ['features', 'encode'].find((each) => model.methods.includes(each));
  const method = name === undefined ? undefined : model.method(name);
  return method?.signature.parameters.some((each) => each.name === 'input_ids') ? undefined : method;
}

function elementsOf(input: NamedTensor): unknown[] {
  // Check the limit before the conversion turns each element into a heap object.
  if (input.data.length > MAX_ELEMENTS) {
    throw badInput(input.name, `it exceeds the limit of ${MAX_ELEMENTS} elements.`, 'too-large');
  }
  if (input.datatype !== 'BYTES') {
    const read = elementReader(DTYPE_OF[input.datatype], input.data);
    const plain = (value: unknown) => (typeof value === 'bigint' && value < 2 ** 53 ? Number(value) : value);
    return Array.from({ length: input.data.length }, (_, index) => plain(read(index)));
  }
  if (input.data.every((text) => typeof text === 'string')) return [...input.data];
  throw badInput(input.name, 'it is not UTF-8.');
}

function promptOf({ text_input: text, input_ids: ids, messages }: Record<string, unknown>, needsOne: boolean): Prompt {
  const count = [text, ids, messages].filter((each) => each !== undefined).length;
  if (count > 1 || (count === 0 && needsOne)) throw invalid('Give one of "text_input", "messages" and "input_ids".');
  if (text !== undefined && typeof text !== 'string') throw badInput('text_input', 'it must hold one text.');
  return (text ?? nested(messages) ?? (ids === undefined ? [] : [ids].flat())) as Prompt;
}

export function generatorOptions({ source: { source, config }, maxQueueSize }: BackendContext): GeneratorOptions {
  const [contextLength, maxCacheBytes] = ['CONTEXT_LENGTH', 'MAX_CACHE_BYTES'].map((name) => {
    const text = config.parameters[name]?.string_value;
    return text === undefined ? undefined : Number(text);
  });
  const maxBatchSize = source.origin.batch?.maxBatchSize ?? (config.max_batch_size || undefined);
  return { maxBatchSize, contextLength, maxCacheBytes, maxQueueSize };
}

function detailsOf({ promptTokens }: Generation, tokens: readonly Token[]): NamedTensor[] {
  const scored = tokens.filter(({ logprob }) => logprob !== undefined).map((token) => JSON.stringify(token));
  return [
    { name: 'prompt_tokens', datatype: 'INT32', shape: [1], data: Int32Array.of(promptTokens) },
    { name: 'tokens', datatype: 'BYTES', shape: [scored.length], data: scored },
  ];
}

/** A decoder, behind one generator for all its devices. Each request is one generation. */
export class GeneratingBackend implements Backend {
  readonly task = 'generate';
  readonly stateful = false;
  readonly readsParameters = true;
  readonly inputs: readonly TensorMetadata[];
  readonly outputs = OUTPUTS;
  readonly devices: readonly string[];
  readonly #generator: TextGenerator;
  readonly #encoderInputs: readonly TensorMetadata[];
  readonly #pending = new Pending();

  constructor(
    private readonly context: BackendContext,
    private readonly model: Model,
    readonly platform: string,
  ) {
    this.#generator = generator(model, generatorOptions(context));
    const encoder = encoderEntryOf(model);
    this.#encoderInputs = encoder ? inputsOf(encoder) : [];
    this.inputs = [...PROMPTS, ...this.#encoderInputs];
    this.devices = model.devices;
  }

  get isFull(): boolean {
    return this.#generator.stats().queued >= this.context.maxQueueSize;
  }

  async run(request: InferRequest, scope: Scope): Promise<NamedTensor[]> {
    const wanted = this.#outputNames(request);
    this.#pending.add();
    try {
      const generation = await this.#start(request, scope);
      const outputsOf = (tokens: readonly Token[], reason?: string) => [
        ...this.#outputsOf(tokens, reason, wanted),
        ...(request.isDetailed ? detailsOf(generation, tokens) : []),
      ];
      const unsent: Token[] = [];
      for await (const token of generation) {
        if (scope.sendPart) scope.sendPart(outputsOf([token]));
        else unsent.push(token);
      }
      return outputsOf(unsent, generation.finishReason);
    } catch (error) {
      if (error instanceof TooLongError) throw new TooLongRefusal(error.message);
      throw hasCode(error, 'ERR_TORCH_ARGUMENT') ? invalid(withClientNames(messageOf(error))) : error;
    } finally {
      this.#pending.remove();
    }
  }

  /** Without a tokenizer or its package, requests are told so when they need one. */
  async warmUp(): Promise<void> {
    try {
      await tokenizer(this.model).prepareDecoding();
    } catch (error) {
      if (!(error instanceof TorchError)) throw error;
    }
  }

  stats() {
    return { ...this.#generator.stats(), checkCalls: 0, checkMs: 0 };
  }

  async close(): Promise<void> {
    // A request that is still in `features` has not reached the generator, which would refuse it once closed.
    await this.#pending.whenIdle();
    await this.#generator.close();
    await this.model.dispose();
  }

  async #start(request: InferRequest, { signal, isWarmup }: Scope): Promise<Generation> {
    const encoderArgs: Record<string, Tensor> = {};
    const others = new Map(Object.entries(request.parameters));
    const logprobs = request.isDetailed ? (others.get('logprobs') as number | undefined) : undefined;
    if (request.isDetailed) others.delete('logprobs');
    for (const input of request.inputs) {
      const { name, shape } = input;
      if (input.datatype !== 'BYTES' && this.#encoderInputs.some((each) => each.name === name)) {
        encoderArgs[name] = new Tensor(DTYPE_OF[input.datatype], shape, input.data);
        continue;
      }
      if (shape.slice(0, -1).some((size) => size !== 1))
        throw badInput(name, 'it must have one row. Send a request for each.');
      const elements = elementsOf(input);
      others.set(name, elements.length === 1 ? elements[0] : elements);
    }
    const { text_input, input_ids, ...settings } = Object.fromEntries(others);
    const prompt = promptOf({ text_input, input_ids, messages: settings.messages }, this.#encoderInputs.length === 0);
    // A smoke test fills the settings with synthetic values, which the generator would refuse.
    const options = isWarmup ? { maxTokens: 1 } : { ...generateOptions(settings), logprobs };
    const { model } = this;
    const hasFeatures = this.#encoderInputs.length > 0 && model.methods.includes('features');
    const inputs = hasFeatures
      ? await model.method<[], typeof encoderArgs>('features').run(encoderArgs, { signal })
      : encoderArgs;
    return this.#generator.generate(prompt, { ...options, signal, ...(this.#encoderInputs.length > 0 && { inputs }) });
  }

  #outputNames({ outputs, isDetailed }: InferRequest): string[] {
    const known = OUTPUTS.map(({ name }) => name);
    if (isDetailed) return known;
    const listed = outputs.length > 0 ? outputs : this.context.source.config.output;
    for (const { name } of listed) if (!known.includes(name)) throw unknownName('output', name, known);
    return listed.length > 0 ? listed.map(({ name }) => name) : known;
  }

  #outputsOf(tokens: readonly Token[], reason: string | undefined, wanted: readonly string[]): NamedTensor[] {
    const rows = this.context.source.config.max_batch_size > 0 ? [1] : [];
    const text = (name: string, data: string): NamedTensor => ({
      name,
      datatype: 'BYTES',
      shape: [...rows, 1],
      data: [data],
    });
    const ids = BigInt64Array.from(tokens, ({ id }) => BigInt(id));
    const made: NamedTensor[] = [
      text('text_output', tokens.map((token) => token.text).join('')),
      { name: 'output_ids', datatype: 'INT64', shape: [...rows, ids.length], data: ids },
      ...(reason === undefined ? [] : [text('finish_reason', reason)]),
    ];
    return wanted.flatMap((name) => made.find((each) => each.name === name) ?? []);
  }
}
