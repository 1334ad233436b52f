#include "engine/model/decoder_step.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/wire/pack.h"

namespace ltn {

std::vector<TensorUse> DecoderTensorUses(const Callable& method, size_t cache) {
  std::vector<TensorUse> uses(method.Schema().arguments().size(), {.written = false});
  uses.at(cache).cast = false;
  return uses;
}

DecoderStep::DecoderStep(const DecoderCall& call, c10::ArrayRef<c10::IValue> arguments) : call_(call) {
  arguments.at(call.cache).visit([&](const c10::IValue& part) {
    if (part.isTensor()) versions_.emplace_back(part.toTensor(), part.toTensor()._version());
    return false;
  });
}

void DecoderStep::TakeResult(c10::IValue result, Lane& lane) {
  // A graph that writes to a copy, as a decomposed one does, would lose the write in silence.
  if (std::ranges::any_of(versions_, [](const auto& each) { return each.first._version() == each.second; })) {
    throw Failure(code::kArgument,
                  "A decoder's step must write to each tensor of cache in place. Export it with row-major examples, "
                  "and do not decompose it.");
  }
  if (result.isTuple() && result.toTupleRef().size() == 2) {
    state_ = result.toTupleRef().elements()[1];
    result = c10::IValue(result.toTupleRef().elements()[0]);
  }
  const at::Tensor logits = result.isTensor() ? result.toTensor() : at::Tensor();
  if (!logits.defined() || logits.dim() != 2 || logits.size(0) != 1 || logits.size(1) == 0) {
    throw Failure(code::kArgument,
                  c10::str("A decoder's step must give the last token's logits, as [rows, vocabulary], and gave ",
                           logits.defined() ? c10::str(logits.sizes()) : result.tagKind(), "."));
  }
  if (call_.sampler) logits_ = logits.is_cpu() ? logits : lane.StartCopyToHost(logits.contiguous());
}

Packet DecoderStep::Finish(Lane& lane) {
  c10::impl::GenericList both(c10::AnyType::get());
  both.push_back(call_.sampler ? call_.sampler->Sample(logits_, call_.request) : c10::IValue());
  both.push_back(std::move(state_));
  return Pack(std::move(both), lane, {.resident = {OutputPath{"1"}}});
}

}  // namespace ltn
