import { parse, Type } from 'protobufjs';

/**
 * The fields of Triton's model configuration that the server reads, with Triton's field numbers for gRPC clients.
 * Reserved names are fields that the server accepts and ignores.
 */
export const CONFIG_MESSAGES = `
enum DataType {
  TYPE_INVALID = 0; TYPE_BOOL = 1; TYPE_UINT8 = 2; TYPE_UINT16 = 3; TYPE_UINT32 = 4; TYPE_UINT64 = 5; TYPE_INT8 = 6;
  TYPE_INT16 = 7; TYPE_INT32 = 8; TYPE_INT64 = 9; TYPE_FP16 = 10; TYPE_FP32 = 11; TYPE_FP64 = 12; TYPE_STRING = 13;
  TYPE_BF16 = 14;
}
message Reshape { repeated int64 shape = 1; }
message Input {
  enum Format { FORMAT_NONE = 0; FORMAT_NHWC = 1; FORMAT_NCHW = 2; }
  string name = 1; DataType data_type = 2; Format format = 3; repeated int64 dims = 4; Reshape reshape = 5;
  bool allow_ragged_batch = 7; bool optional = 8;
  reserved "is_shape_tensor", "is_non_linear_format_io";
}
message Output {
  string name = 1; DataType data_type = 2; repeated int64 dims = 3; string label_filename = 4; Reshape reshape = 5;
  reserved "is_shape_tensor", "is_non_linear_format_io";
}
message VersionPolicy {
  message Latest { uint32 num_versions = 1; }
  message All {}
  message Specific { repeated int64 versions = 1; }
  oneof choice { Latest latest = 1; All all = 2; Specific specific = 3; }
}
message QueuePolicy {
  enum TimeoutAction { REJECT = 0; DELAY = 1; }
  TimeoutAction timeout_action = 1; uint64 default_timeout_microseconds = 2; bool allow_timeout_override = 3;
  uint32 max_queue_size = 4;
}
message DynamicBatching {
  repeated int32 preferred_batch_size = 1; uint64 max_queue_delay_microseconds = 2; QueuePolicy default_queue_policy = 6;
  reserved "preserve_ordering", "priority_levels", "default_priority_level", "priority_queue_policy";
}
message InstanceGroup {
  enum Kind { KIND_AUTO = 0; KIND_GPU = 1; KIND_CPU = 2; KIND_MODEL = 3; }
  string name = 1; int32 count = 2; repeated int32 gpus = 3; Kind kind = 4; bool passive = 7;
  reserved "rate_limiter", "secondary_devices", "profile", "host_policy";
}
message Warmup {
  message Sample {
    DataType data_type = 1; repeated int64 dims = 2;
    oneof source { bool zero_data = 3; bool random_data = 4; string input_data_file = 5; }
  }
  string name = 1; uint32 batch_size = 2; map<string, Sample> inputs = 3; uint32 count = 4;
}
message Parameter { string string_value = 1; }
message Operations { repeated string op_library_filename = 1; }
message TransactionPolicy { bool decoupled = 1; }
message SequenceBatching {
  message Control {
    enum Kind {
      CONTROL_SEQUENCE_START = 0; CONTROL_SEQUENCE_READY = 1; CONTROL_SEQUENCE_END = 2; CONTROL_SEQUENCE_CORRID = 3;
    }
    Kind kind = 1; repeated int32 int32_false_true = 2; repeated float fp32_false_true = 3; DataType data_type = 4;
    repeated bool bool_false_true = 5;
  }
  message ControlInput { string name = 1; repeated Control control = 2; }
  message InitialState {
    DataType data_type = 1; repeated int64 dims = 2; oneof source { bool zero_data = 3; string data_file = 4; }
    string name = 5;
  }
  message State {
    string input_name = 1; string output_name = 2; DataType data_type = 3; repeated int64 dims = 4;
    repeated InitialState initial_state = 5;
    reserved "use_same_buffer_for_input_output", "use_growable_memory";
  }
  message Direct { uint64 max_queue_delay_microseconds = 1; reserved "minimum_slot_utilization"; }
  message Oldest {
    int32 max_candidate_sequences = 1; repeated int32 preferred_batch_size = 2; uint64 max_queue_delay_microseconds = 3;
    reserved "preserve_ordering";
  }
  uint64 max_sequence_idle_microseconds = 1; repeated ControlInput control_input = 2;
  oneof strategy { Direct direct = 3; Oldest oldest = 4; }
  repeated State state = 5; bool iterative_sequence = 6;
}
message Ensembling {
  message Step {
    string model_name = 1; int64 model_version = 2; map<string, string> input_map = 3;
    map<string, string> output_map = 4;
    reserved "model_namespace";
  }
  repeated Step step = 1;
  reserved "max_inflight_requests";
}
message Unsupported { reserved "kind", "target_name", "data_type", "source_input"; }
message ModelConfig {
  string name = 1; string platform = 2; VersionPolicy version_policy = 3; int32 max_batch_size = 4;
  repeated Input input = 5; repeated Output output = 6; repeated InstanceGroup instance_group = 7;
  string default_model_filename = 8; DynamicBatching dynamic_batching = 11; SequenceBatching sequence_batching = 13;
  map<string, Parameter> parameters = 14; Ensembling ensemble_scheduling = 15; repeated Warmup model_warmup = 16;
  string backend = 17; Operations model_operations = 18; TransactionPolicy model_transaction_policy = 19;
  repeated Unsupported batch_input = 20; repeated Unsupported batch_output = 21; string runtime = 25;
  reserved "optimization", "cc_model_filenames", "metric_tags", "model_repository_agents", "response_cache",
    "model_metrics";
}`;

const { root } = parse(`syntax = "proto3";${CONFIG_MESSAGES}`, { keepCase: true });

export const MODEL_CONFIG = root.lookupType('ModelConfig');

const reservedIn = (type: Type): string[] => [
  ...(type.reserved ?? []).filter((name) => typeof name === 'string'),
  ...type.nestedArray.flatMap((inner) => (inner instanceof Type ? reservedIn(inner) : [])),
];

export const IGNORED_FIELDS = new Set(
  root.nestedArray.flatMap((each) => (each instanceof Type && each.name !== 'Unsupported' ? reservedIn(each) : [])),
);

export interface TensorConfig {
  name: string;
  data_type: string;
  dims: number[];
  reshape?: { shape: number[] };
  allow_ragged_batch?: boolean;
  optional?: boolean;
  label_filename?: string;
}

export interface WarmupSample {
  data_type: string;
  dims: number[];
  random_data?: boolean;
  input_data_file?: string;
}

export interface WarmupConfig {
  name: string;
  batch_size: number;
  inputs: Record<string, WarmupSample>;
  count: number;
}

export interface QueuePolicy {
  timeout_action: 'REJECT' | 'DELAY';
  default_timeout_microseconds: number;
  allow_timeout_override: boolean;
  max_queue_size: number;
}

export interface SequenceControl {
  kind: `CONTROL_SEQUENCE_${'START' | 'READY' | 'END' | 'CORRID'}`;
  int32_false_true: number[];
  fp32_false_true: number[];
  bool_false_true: boolean[];
  data_type: string;
}

export interface SequenceState {
  input_name: string;
  output_name: string;
  data_type: string;
  dims: number[];
  initial_state: { data_type: string; dims: number[]; data_file?: string }[];
}

export interface SequenceBatching {
  max_sequence_idle_microseconds: number;
  direct?: { max_queue_delay_microseconds: number };
  oldest?: { max_candidate_sequences: number; preferred_batch_size: number[]; max_queue_delay_microseconds: number };
  control_input: { name: string; control: SequenceControl[] }[];
  state: SequenceState[];
  iterative_sequence: boolean;
}

export interface EnsembleStep {
  model_name: string;
  model_version: number;
  /** From the model's own names to the ensemble's. */
  input_map: Record<string, string>;
  output_map: Record<string, string>;
}

/** Triton's JSON form of a configuration. */
export interface ModelConfig {
  name: string;
  platform: string;
  backend: string;
  runtime: string;
  version_policy?: { latest?: { num_versions: number }; all?: object; specific?: { versions: number[] } };
  max_batch_size: number;
  input: TensorConfig[];
  output: TensorConfig[];
  dynamic_batching?: {
    preferred_batch_size: number[];
    max_queue_delay_microseconds: number;
    default_queue_policy?: QueuePolicy;
  };
  instance_group: { kind: string; count: number; gpus: number[]; passive: boolean }[];
  default_model_filename: string;
  parameters: Record<string, { string_value: string }>;
  model_warmup: WarmupConfig[];
  model_operations?: { op_library_filename: string[] };
  model_transaction_policy?: { decoupled: boolean };
  sequence_batching?: SequenceBatching;
  ensemble_scheduling?: { step: EnsembleStep[] };
  batch_input: object[];
  batch_output: object[];
}
