// What a config says of inputs and outputs, whatever kind of model it describes.
import { formatShape } from '../../support/text.js';
import { badInput, ProtocolError, quote } from '../protocol/errors.js';
import { type Datatype, describeTensor, type NamedTensor, type TensorMetadata } from '../protocol/messages.js';
import { checkInput, fitsShape, missingInput, type RequestShapes, reshape, unknownName } from './contract.js';
import { fittedShape } from './output-shapes.js';

/** An input or output of a config. Both shapes include the batch axis, where the model has one. */
export interface ConfiguredTensor {
  readonly name: string;
  readonly datatype: Datatype;
  /** The shape that clients send or receive. */
  readonly shape: readonly number[];
  /** The shape that the model takes or returns, if the config has `reshape`. */
  readonly modelShape: readonly number[] | undefined;
  readonly optional: boolean;
  /** With `allow_ragged_batch`, the model takes the input flattened to one axis. */
  readonly ragged: boolean;
}

/** Matches the two tensors of a ragged column. Their first axis is not the number of rows. */
export const RAGGED_PART = /__(values|offsets)$/;

/** The number of rows in a request to a model that has a batch axis. */
export function rowsOf(inputs: readonly NamedTensor[]): number | undefined {
  return inputs.find(({ name }) => !RAGGED_PART.test(name))?.shape[0];
}

class TensorRules {
  readonly metadata: readonly TensorMetadata[];
  readonly byName: ReadonlyMap<string, ConfiguredTensor>;

  constructor(
    readonly listed: readonly ConfiguredTensor[],
    readonly maxBatchSize: number,
  ) {
    this.metadata = listed.map(({ name, datatype, shape }) => describeTensor(name, datatype, shape));
    this.byName = new Map(listed.map((each) => [each.name, each]));
  }
}

export class InputRules extends TensorRules {
  /** Refuses what the config does not allow, and gives each input the shape in which the model takes it. */
  admit(inputs: readonly NamedTensor[]): readonly NamedTensor[] {
    if (this.listed.length === 0) return inputs;
    const shaped = inputs.map((input) => {
      const rule = this.byName.get(input.name);
      if (!rule) throw unknownName('input', input.name, this.byName.keys());
      checkInput(input, rule.datatype, rule.shape);
      if (rule.ragged) return { ...input, shape: [input.data.length] };
      return rule.modelShape ? { ...input, shape: reshape(input.shape, rule.shape, rule.modelShape) } : input;
    });
    if (inputs.length < this.listed.length) {
      const given = new Set(inputs.map(({ name }) => name));
      for (const { name, optional } of this.listed) if (!optional && !given.has(name)) throw missingInput(name);
    }
    if (this.maxBatchSize > 0) this.#checkRows(inputs.filter(({ name }) => !RAGGED_PART.test(name)));
    return shaped;
  }

  #checkRows(inputs: readonly NamedTensor[]): void {
    const first = inputs[0] as NamedTensor;
    for (const { name, shape } of inputs) {
      const rows = shape[0] as number;
      if (rows > this.maxBatchSize) throw badInput(name, `${rows} rows exceed max_batch_size, ${this.maxBatchSize}.`);
      if (rows !== first.shape[0])
        throw badInput(name, `it has ${rows} rows, and ${quote(first.name)} has ${first.shape[0]}.`);
    }
  }
}

export class OutputRules extends TensorRules {
  /** For each output that has failed to fit its `dims`, the message about the first failure. */
  readonly shapeMismatches = new Map<string, string>();

  constructor(
    listed: readonly ConfiguredTensor[],
    maxBatchSize: number,
    private readonly onShapeMismatch: (problem: string) => void,
  ) {
    super(listed, maxBatchSize);
  }

  checkDatatype(name: string, { datatype }: NamedTensor): void {
    const wanted = this.byName.get(name)?.datatype;
    if (datatype !== wanted) throw outputMismatch(name, `it says ${wanted}, and the model returned ${datatype}.`);
  }

  /** Reshapes an output as the config says. An output that cannot fit keeps its own shape, as in Triton. */
  conform(name: string, tensor: NamedTensor, isList: boolean, request: RequestShapes): NamedTensor {
    const { shape, modelShape } = this.byName.get(name) as ConfiguredTensor;
    this.checkDatatype(name, tensor);
    if (!modelShape && RAGGED_PART.test(name)) return { ...tensor, name };

    const rows = this.maxBatchSize > 0 ? rowsOf(request.inputs) : undefined;
    const wanted = rows === undefined ? (modelShape ?? shape) : (modelShape ?? shape).with(0, rows);
    const fitted = fittedShape(tensor.shape, isList, wanted, request);
    const own = fitted ?? tensor.shape;
    if (modelShape && !fitsShape(own, modelShape)) {
      throw outputMismatch(name, `it reshapes ${formatShape(modelShape)}, and the model returned ${formatShape(own)}.`);
    }
    if (!fitted && !this.shapeMismatches.has(name)) {
      const problem = `The output ${quote(name)} has the shape ${formatShape(own)}, where its dims ask for ${formatShape(wanted)}.`;
      this.shapeMismatches.set(name, problem);
      this.onShapeMismatch(problem);
    }
    return { ...tensor, name, shape: modelShape ? reshape(own, modelShape, shape) : own };
  }
}

export function outputMismatch(name: string, problem: string): ProtocolError {
  return new ProtocolError('internal', `The config's output ${quote(name)} does not fit: ${problem}`);
}
