import { parse } from 'protobufjs';

/**
 * The fields of Triton's model configuration that we read. Reserved names are those that we accept and pass over.
 * Only text is read, so the numbers mean nothing.
 */
const SCHEMA = `
syntax = "proto3";
enum DataType {
  TYPE_INVALID = 0; TYPE_BOOL = 1; TYPE_UINT8 = 2; TYPE_UINT16 = 3; TYPE_UINT32 = 4; TYPE_UINT64 = 5; TYPE_INT8 = 6;
  TYPE_INT16 = 7; TYPE_INT32 = 8; TYPE_INT64 = 9; TYPE_FP16 = 10; TYPE_FP32 = 11; TYPE_FP64 = 12; TYPE_STRING = 13;
  TYPE_BF16 = 14;
}
message Reshape { repeated int64 shape = 1; }
message Input {
  enum Format { FORMAT_NONE = 0; FORMAT_NHWC = 1; FORMAT_NCHW = 2; }
  string name = 1; DataType data_type = 2; Format format = 3; repeated int64 dims = 4; Reshape reshape = 5;
  bool allow_ragged_batch = 6; bool optional = 7;
  reserved "is_shape_tensor", "is_non_linear_format_io";
}
message Output {
  string name = 1; DataType data_type = 2; repeated int64 dims = 3; Reshape reshape = 4; string label_filename = 5;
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
  repeated int32 preferred_batch_size = 1; uint64 max_queue_delay_microseconds = 2; QueuePolicy default_queue_policy = 3;
  reserved "preserve_ordering", "priority_levels", "default_priority_level", "priority_queue_policy";
}
message InstanceGroup {
  enum Kind { KIND_AUTO = 0; KIND_GPU = 1; KIND_CPU = 2; KIND_MODEL = 3; }
  string name = 1; Kind kind = 2; int32 count = 3; repeated int32 gpus = 4; bool passive = 5;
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
message Unsupported {
  reserved "step", "max_inflight_requests", "direct", "oldest", "max_sequence_idle_microseconds", "control_input",
    "state", "iterative_sequence", "kind", "target_name", "data_type", "source_input";
}
message ModelConfig {
  string name = 1; string platform = 2; string backend = 3; string runtime = 4; VersionPolicy version_policy = 5;
  int32 max_batch_size = 6; repeated Input input = 7; repeated Output output = 8; DynamicBatching dynamic_batching = 9;
  repeated InstanceGroup instance_group = 10; string default_model_filename = 11;
  map<string, Parameter> parameters = 12; repeated Warmup model_warmup = 13; Operations model_operations = 14;
  TransactionPolicy model_transaction_policy = 15; Unsupported sequence_batching = 16;
  Unsupported ensemble_scheduling = 17; repeated Unsupported batch_input = 18; repeated Unsupported batch_output = 19;
  reserved "optimization", "cc_model_filenames", "metric_tags", "model_repository_agents", "response_cache",
    "model_metrics";
}`;

export const MODEL_CONFIG = parse(SCHEMA, { keepCase: true }).root.lookupType('ModelConfig');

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
  dynamic_batching?: { max_queue_delay_microseconds: number; default_queue_policy?: QueuePolicy };
  instance_group: { kind: string; count: number; gpus: number[]; passive: boolean }[];
  default_model_filename: string;
  parameters: Record<string, { string_value: string }>;
  model_warmup: WarmupConfig[];
  model_operations?: { op_library_filename: string[] };
  model_transaction_policy?: { decoupled: boolean };
  sequence_batching?: object;
  ensemble_scheduling?: object;
  batch_input: object[];
  batch_output: object[];
}
