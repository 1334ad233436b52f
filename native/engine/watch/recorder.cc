#include "engine/watch/recorder.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/wire/describe.h"

namespace ltn {
namespace {

using c10::IValue;

// Whole tensors would take gigabytes for a detector. Mixing reaches many elements, so an even sample shows it.
constexpr int64_t kMaxSamples = 512;
constexpr int64_t kMaxSampledRuns = 32;

// In the order of the tape. IValue::visit would give a dict's values before its keys.
void CollectTensors(const IValue& value, std::vector<at::Tensor>& tensors) {
  if (value.isTensor() && value.toTensor().defined()) tensors.push_back(value.toTensor());
  if (value.isFuture() && value.toFuture()->hasValue()) CollectTensors(value.toFuture()->value(), tensors);
  if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) CollectTensors(entry.value(), tensors);
  }
  if (!value.isList() && !value.isTuple()) return;
  for (const IValue& item : value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef()) {
    CollectTensors(item, tensors);
  }
}

std::vector<at::Tensor> TensorsOf(c10::ArrayRef<IValue> values) {
  std::vector<at::Tensor> tensors;
  for (const IValue& value : values) CollectTensors(value, tensors);
  return tensors;
}

// Views share it, so a write through one marks them all.
IValue MemoryOf(const at::Tensor& tensor) { return tensor.has_storage() ? IValue(tensor.storage()) : IValue(tensor); }

bool IsDense(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor.is_meta();
}

at::Tensor AsReal(const at::Tensor& tensor) {
  const at::Tensor plain = tensor.is_quantized() ? tensor.dequantize() : tensor.detach();
  return plain.is_complex() ? plain.abs() : plain;
}

void AddSamples(const at::Tensor& tensor, std::vector<double>& samples) {
  // An odd step does not keep hitting one column of a tensor whose sizes are powers of two.
  const int64_t step = ((tensor.numel() + kMaxSamples - 1) / kMaxSamples) | 1;
  const at::Tensor chosen = AsReal(tensor).reshape({-1}).slice(0, 0, std::nullopt, step).contiguous();
  const at::Tensor numbers = chosen.cpu().to(at::kDouble);
  samples.insert(samples.end(), numbers.const_data_ptr<double>(), numbers.const_data_ptr<double>() + numbers.numel());
}

}  // namespace

Recorder::Recorder(const WatchPoints& points, const WatchOptions& options, c10::ArrayRef<IValue> arguments)
    : points_(points), options_(options), entered_(points.blocks.size()) {
  if (options.mode == WatchOptions::kGuard) {
    tripped_ = options.compilation != points.compilation;
    return;
  }
  seen_.resize(points.sites.size());
  for (size_t index = 0; index < options.merged.size(); ++index) {
    const std::vector<at::Tensor> tensors = TensorsOf(index < arguments.size() ? arguments[index] : options.state);
    for (const int64_t position : options.merged[index]) Mark(tensors.at(position));
  }
}

void Recorder::Mark(const at::Tensor& tensor) {
  const IValue memory = MemoryOf(tensor);
  marked_.try_emplace(memory.internalToPointer(), memory);
}

bool Recorder::IsMarked(const IValue& value) const {
  return std::ranges::any_of(TensorsOf(value), [&](const at::Tensor& tensor) {
    return marked_.contains(MemoryOf(tensor).internalToPointer());
  });
}

void Recorder::Record(size_t site, c10::ArrayRef<IValue> inputs, c10::ArrayRef<IValue> outputs) {
  const WatchSite::Role role = points_.sites[site].role;
  const bool from_requests = (role == WatchSite::kReadsList && options_.plain_items) ||
                             std::ranges::any_of(inputs, [&](const IValue& input) { return IsMarked(input); });
  const std::vector<at::Tensor> results = TensorsOf(outputs);
  if (from_requests) std::ranges::for_each(results, [&](const at::Tensor& result) { Mark(result); });
  Seen& seen = seen_[site];
  const bool samples = ++seen.runs <= kMaxSampledRuns;

  if (options_.mode == WatchOptions::kDecisions) {
    const bool decides =
        role == WatchSite::kCompares || role == WatchSite::kPicksLargest || role == WatchSite::kPicksSmallest;
    for (const at::Tensor& input :
         decides && from_requests && samples ? TensorsOf(inputs) : std::vector<at::Tensor>()) {
      if (!IsDense(input) || !(input.is_floating_point() || input.is_quantized()) || results.empty() ||
          !IsDense(results[0]))
        continue;
      seen.decisions.push_back(ltn::Record({{"input", AsReal(input).to(at::kCPU, at::kFloat, false, /*copy=*/true)},
                                            {"resultShape", results[0].sizes().vec()}}));
    }
    return;
  }
  // `any` that is false, or `all` that is true, is so for each request too. Batching checks it in every result.
  const bool unanimous = (role == WatchSite::kReturnsAll || role == WatchSite::kReturnsAny) &&
                         results[0].numel() == 1 && results[0].is_nonzero() == (role == WatchSite::kReturnsAll);
  seen.from_requests |= from_requests && !unanimous;
  seen.elements += std::ranges::count_if(outputs, [](const IValue& output) { return output.isBool(); });
  for (const at::Tensor& result : results) {
    seen.elements += result.numel();
    if (!samples || !IsDense(result)) continue;
    for (const int64_t size : result.sizes()) seen.shapes = seen.shapes * 1000003 + size + 1;
    if (result.numel() > 0) AddSamples(result, seen.samples);
  }
}

void Recorder::RunWatch(torch::jit::Stack& stack) {
  const int64_t count = torch::jit::pop(stack).toInt() - 2;
  const int64_t site = torch::jit::pop(stack).toInt();
  auto* recorder = reinterpret_cast<Recorder*>(torch::jit::pop(stack).toInt());
  const auto values = torch::jit::last(stack, count);
  const size_t inputs = recorder->points_.sites[site].inputs;
  recorder->Record(site, values.slice(0, inputs), values.slice(inputs));
  torch::jit::drop(stack, count);
}

void Recorder::RunEnter(torch::jit::Stack& stack) {
  const int64_t block = torch::jit::pop(stack).toInt();
  auto* recorder = reinterpret_cast<Recorder*>(torch::jit::pop(stack).toInt());
  recorder->entered_[block] = recorder->points_.blocks[block];
  const WatchOptions& options = recorder->options_;
  recorder->tripped_ |= options.mode == WatchOptions::kGuard && std::ranges::binary_search(options.unwatched, block);
  TORCH_CHECK(!recorder->tripped_, "unwatched");
}

IValue Recorder::Finish() const {
  c10::impl::GenericList sites(c10::AnyType::get());
  for (size_t index = 0; index < seen_.size(); ++index) {
    const Seen& seen = seen_[index];
    const WatchSite& site = points_.sites[index];
    if (options_.mode == WatchOptions::kDecisions ? seen.decisions.empty() : seen.runs == 0) continue;
    c10::impl::GenericList decisions(c10::AnyType::get());
    for (const IValue& decision : seen.decisions) decisions.push_back(decision);
    sites.push_back(
        ltn::Record({{"id", static_cast<int64_t>(index)},
                     {"description", site.description},
                     {"picks", (site.role == WatchSite::kPicksLargest) - (site.role == WatchSite::kPicksSmallest)},
                     {"elements", seen.elements},
                     {"runs", seen.runs},
                     {"fromRequests", seen.from_requests},
                     {"shapes", static_cast<int64_t>(seen.shapes)},
                     {"samples", at::tensor(seen.samples, at::kDouble)},
                     {"decisions", decisions}}));
  }
  std::vector<int64_t> unwatched;
  for (size_t block = 0; block < entered_.size(); ++block) {
    if (!entered_[block]) unwatched.push_back(block);
  }
  return ltn::Record({{"sites", sites}, {"compilation", points_.compilation}, {"unwatched", unwatched}});
}

}  // namespace ltn
