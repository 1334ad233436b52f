// One step of a decoder for one caller. It writes the caller's KV cache in place, and samples the next token.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/program/program.h"
#include "engine/sampling/sampler.h"
#include "engine/wire/unpack.h"

namespace ltn {

// Mirrors DecoderCall in lib/bridge/addon.ts.
struct DecoderCall {
  // The position of the argument that is the cache.
  size_t cache;
  // Null while the prompt goes on, when the logits are not needed.
  std::shared_ptr<const Sampler> sampler;
  SampleRequest request;
};

// No resident tensor is copied, and the cache is not cast, since the writes would go to the copy.
std::vector<TensorUse> DecoderTensorUses(const Callable& method, size_t cache);

// Made from a step's arguments before it runs, and given its result afterwards.
class DecoderStep {
 public:
  DecoderStep(const DecoderCall& call, c10::ArrayRef<c10::IValue> arguments);

  // Throws unless the step has written the cache and given logits. Starts to copy those to the host.
  void TakeResult(c10::IValue result, Lane& lane);

  // Call it after the lane's next wait. The packet is a list of the sample and the step's new state.
  Packet Finish(Lane& lane);

 private:
  const DecoderCall& call_;
  std::vector<std::pair<at::Tensor, int64_t>> versions_;
  at::Tensor logits_;
  c10::IValue state_;
};

}  // namespace ltn
