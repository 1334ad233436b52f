#include "engine/model/kept_tensors.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "engine/devices/devices.h"
#include "engine/wire/pack.h"
#include "engine/wire/unpack.h"

namespace ltn {
namespace {

constexpr int64_t kEvenSamples = 256;
constexpr int64_t kWorstSamples = 8;
constexpr TensorUse kOnlyRead{.written = false};

c10::Argument Tensors() { return c10::Argument("tensors", c10::ListType::ofTensors()); }

at::Tensor ChooseElements(const at::Tensor& actual, const at::Tensor& expected, double tolerance) {
  const int64_t count = expected.numel();
  const at::Tensor differs = actual.ne(expected) & ~(actual.isnan() & expected.isnan());
  at::Tensor excess = differs.to(at::kFloat);
  if (expected.is_floating_point() || expected.is_complex()) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    excess = (actual - expected).abs().sub(expected.abs(), tolerance).nan_to_num(kInfinity, kInfinity, kInfinity);
    excess.masked_fill_(~differs, -kInfinity);
  }
  const at::Tensor even = at::arange(0, count, (count / kEvenSamples) | 1, expected.options().dtype(at::kLong));
  return at::cat({even, std::get<1>(excess.topk(std::min(count, kWorstSamples)))});
}

}  // namespace

Packet KeepTensors(const Packet& arguments, c10::Device device) {
  const at::NoGradGuard no_grad;
  Lane lane(TransferStream(device));
  return lane.Run(code::kArgument, [&] {
    // Packing copies whatever is only a view.
    c10::IValue tensors = std::move(UnpackArguments(arguments, {Tensors()}, lane, {kOnlyRead})[0]);
    return Pack(std::move(tensors), lane, {.kept = {OutputPath()}});
  });
}

Packet OverwriteTensors(const Packet& arguments, c10::Device device) {
  const c10::InferenceMode inference;
  Lane lane(TransferStream(device));
  return lane.Run(code::kExecution, [&] {
    const auto given =
        UnpackArguments(arguments, {Tensors(), Tensors(), Tensors()}, lane, {kOnlyRead, kOnlyRead, kOnlyRead});
    for (const at::Tensor& cleared : given[0].toTensorVector()) cleared.zero_();
    const std::vector<at::Tensor> targets = given[1].toTensorVector(), sources = given[2].toTensorVector();
    for (size_t index = 0; index < targets.size(); ++index) targets[index].copy_(sources.at(index));
    return Pack(c10::IValue(), lane);
  });
}

Packet ExcerptTensors(const Packet& arguments, c10::Device device) {
  const at::NoGradGuard no_grad;
  Lane lane(TransferStream(device));
  return lane.Run(code::kExecution, [&] {
    const c10::Argument tolerance("tolerance", c10::FloatType::get());
    const auto given = UnpackArguments(arguments, {Tensors(), Tensors(), tolerance}, lane, {kOnlyRead, kOnlyRead});
    const std::vector<at::Tensor> actual = given[0].toTensorVector(), expected = given[1].toTensorVector();
    c10::impl::GenericList pairs(c10::AnyType::get());
    for (size_t index = 0; index < actual.size(); ++index) {
      const at::Tensor first = actual[index].flatten(), second = expected.at(index).flatten();
      const at::Tensor chosen = ChooseElements(first, second, given[2].toDouble());
      pairs.push_back(c10::ivalue::Tuple::create(first.index_select(0, chosen), second.index_select(0, chosen)));
    }
    return Pack(std::move(pairs), lane);
  });
}

}  // namespace ltn
