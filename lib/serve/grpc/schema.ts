import { parse } from 'protobufjs';
import { CONFIG_MESSAGES } from '../config/schema.js';

/**
 * The messages of the Open Inference Protocol and Triton's extensions. Only field numbers go on the wire, so calls with
 * the same fields share a message type. An input's `contents` is declared as bytes; typed-contents.ts reads it.
 */
const SCHEMA = `
syntax = "proto3";
${CONFIG_MESSAGES}
message Empty {}
message Flag { bool value = 1; }
message ModelName { string name = 1; string version = 2; }
message ServerMetadata { string name = 1; string version = 2; repeated string extensions = 3; }
message TensorMetadata { string name = 1; string datatype = 2; repeated int64 shape = 3; }
message ModelMetadata {
  string name = 1; repeated string versions = 2; string platform = 3; repeated TensorMetadata inputs = 4;
  repeated TensorMetadata outputs = 5;
}
message InferParameter {
  oneof choice {
    bool bool_param = 1; int64 int64_param = 2; string string_param = 3; double double_param = 4;
    uint64 uint64_param = 5;
  }
}
message InferInput {
  string name = 1; string datatype = 2; repeated int64 shape = 3; map<string, InferParameter> parameters = 4;
  repeated bytes contents = 5;
}
message RequestedOutput { string name = 1; map<string, InferParameter> parameters = 2; }
message InferRequest {
  string model_name = 1; string model_version = 2; string id = 3; map<string, InferParameter> parameters = 4;
  repeated InferInput inputs = 5; repeated RequestedOutput outputs = 6; repeated bytes raw_input_contents = 7;
}
message InferOutput { string name = 1; string datatype = 2; repeated int64 shape = 3; bytes contents = 5; }
message InferResponse {
  string model_name = 1; string model_version = 2; string id = 3; map<string, InferParameter> parameters = 4;
  repeated InferOutput outputs = 5; repeated bytes raw_output_contents = 6;
}
message StreamResponse { string error_message = 1; InferResponse infer_response = 2; }
message ConfigResponse { ModelConfig config = 1; }
message Duration { uint64 count = 1; uint64 ns = 2; }
message InferStatistics {
  Duration success = 1; Duration fail = 2; Duration queue = 3; Duration compute_input = 4; Duration compute_infer = 5;
  Duration compute_output = 6; Duration cache_hit = 7; Duration cache_miss = 8;
}
message BatchStatistics {
  uint64 batch_size = 1; Duration compute_input = 2; Duration compute_infer = 3; Duration compute_output = 4;
}
message ModelStatistics {
  string name = 1; string version = 2; uint64 last_inference = 3; uint64 inference_count = 4;
  uint64 execution_count = 5; InferStatistics inference_stats = 6; repeated BatchStatistics batch_stats = 7;
}
message StatisticsResponse { repeated ModelStatistics model_stats = 1; }
message IndexRequest { string repository_name = 1; bool ready = 2; }
message IndexEntry { string name = 1; string version = 2; string state = 3; string reason = 4; }
message IndexResponse { repeated IndexEntry models = 1; }
message ControlRequest { string repository_name = 1; string model_name = 2; map<string, Empty> parameters = 3; }
message HealthResponse { enum Status { UNKNOWN = 0; SERVING = 1; NOT_SERVING = 2; } Status status = 1; }
`;

const { root } = parse(SCHEMA, { keepCase: true });

export const messageType = (name: string) => root.lookupType(name);

export const INFERENCE_SERVICE = '/inference.GRPCInferenceService/';
