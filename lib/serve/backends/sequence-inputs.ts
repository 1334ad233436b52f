// The inputs that the server adds to each step of a sequence: Triton's control inputs, and its `state` section.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { elementCount } from '../../values/tensor/dtypes.js';
import { fitsShape } from '../binding/contract.js';
import { configError, datatypeOf, fileIn } from '../config/config.js';
import { filled } from '../config/samples.js';
import type { ModelConfig, SequenceControl, SequenceState, TensorConfig } from '../config/schema.js';
import type { VersionSource } from '../config/versions.js';
import { contentsFromBlock } from '../protocol/contents.js';
import { invalid, quote } from '../protocol/errors.js';
import type { Contents, NamedTensor } from '../protocol/messages.js';

/** Where a request stands in its sequence. */
export interface SequencePosition {
  readonly id: string | bigint;
  readonly isStart: boolean;
  readonly isEnd: boolean;
}

interface Control extends TensorConfig {
  valueAt(position: SequencePosition): unknown;
}

const ID_TYPES = ['TYPE_UINT64', 'TYPE_INT64', 'TYPE_UINT32', 'TYPE_INT32', 'TYPE_STRING'];

function readControl(name: string, [control, ...others]: readonly SequenceControl[]): Control {
  const refuse = (problem: string) => configError(`the control input ${quote(name)} ${problem}`);
  if (!control || others.length > 0) throw refuse('needs exactly one control.');
  const { kind, data_type } = control;
  if (kind === 'CONTROL_SEQUENCE_CORRID') {
    if (!ID_TYPES.includes(data_type)) throw refuse(`needs a data_type, one of ${ID_TYPES.join(', ')}.`);
    return { name, data_type, dims: [1], valueAt: ({ id }) => id };
  }
  const given = Object.entries<readonly unknown[]>({
    TYPE_INT32: control.int32_false_true,
    TYPE_FP32: control.fp32_false_true,
    TYPE_BOOL: control.bool_false_true,
  }).filter(([, values]) => values.length > 0);
  const [type, values] = given[0] ?? [];
  if (!type || values?.length !== 2 || given.length > 1) {
    throw refuse('needs two values in one of int32_false_true, fp32_false_true and bool_false_true.');
  }
  const isSet = ({ isStart, isEnd }: SequencePosition) =>
    kind === 'CONTROL_SEQUENCE_READY' || (kind === 'CONTROL_SEQUENCE_START' ? isStart : isEnd);
  return { name, data_type: type, dims: [1], valueAt: (position) => values[Number(isSet(position))] };
}

async function readInitial(state: SequenceState, folder: string, batch: readonly number[]): Promise<NamedTensor> {
  const { input_name: name, initial_state: all } = state;
  const [initial] = all;
  const dims = initial?.dims ?? state.dims.map(Math.abs);
  const isValid = dims.every((size) => size >= 0) && fitsShape(dims, state.dims) && all.length < 2;
  if (!isValid || (initial && initial.data_type !== state.data_type)) {
    throw configError(`the state ${quote(name)} takes one initial_state, with its data_type and fixed dims that fit.`);
  }
  const header = { name, datatype: datatypeOf(name, state.data_type), shape: [...batch, ...dims] };
  if (!initial?.data_file) return { ...header, ...filled(header.datatype, elementCount(dims)) };
  const bytes = await readFile(fileIn(join(folder, 'initial_state'), initial.data_file));
  return { ...header, ...contentsFromBlock(header, bytes) };
}

export class SequenceInputs {
  /** The config with the control inputs, state inputs and state outputs appended to its own. */
  readonly config: ModelConfig;
  readonly states: readonly SequenceState[];

  static async read({ config, source }: VersionSource): Promise<SequenceInputs> {
    const batch = config.max_batch_size > 0 ? [1] : [];
    const { control_input = [], state = [] } = config.sequence_batching ?? {};
    const controls = control_input.map(({ name, control }) => readControl(name, control));
    const initial = await Promise.all(state.map((each) => readInitial(each, source.path, batch)));
    return new SequenceInputs(config, controls, initial, batch);
  }

  private constructor(
    config: ModelConfig,
    private readonly controls: readonly Control[],
    /** The state of a new sequence, as inputs. */
    readonly initial: readonly NamedTensor[],
    private readonly batch: readonly number[],
  ) {
    this.states = config.sequence_batching?.state ?? [];
    const added = [...controls, ...this.states.map((state) => ({ ...state, name: state.input_name }))];
    if ((added.length > 0 && config.input.length === 0) || (this.states.length > 0 && config.output.length === 0)) {
      throw configError("control_input and state need the model's other inputs and outputs listed.");
    }
    const unlisted = this.states.filter(({ output_name }) => !config.output.some(({ name }) => name === output_name));
    this.config = {
      ...config,
      input: [...config.input, ...added],
      output: [...config.output, ...unlisted.map((state) => ({ ...state, name: state.output_name }))],
    };
  }

  controlsAt(position: SequencePosition): NamedTensor[] {
    return this.controls.map(({ name, data_type, valueAt }) => {
      const datatype = datatypeOf(name, data_type);
      let contents: Contents;
      try {
        contents = filled(datatype, 1, () => valueAt(position));
      } catch {
        throw invalid(
          `The sequence_id ${quote(`${position.id}`)} does not fit the control input ${quote(name)}, which is ${datatype}.`,
        );
      }
      return { name, shape: [...this.batch, 1], ...contents };
    });
  }
}
