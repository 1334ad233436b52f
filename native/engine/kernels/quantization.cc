#include "engine/kernels/quantization.h"

#include <torch/csrc/jit/runtime/custom_operator.h>

#include <algorithm>
#include <limits>
#include <mutex>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace ltn {
namespace {

using Inputs = c10::ArrayRef<c10::IValue>;
using CodeRange = std::pair<int64_t, int64_t>;

at::Tensor TensorOrUndefined(const c10::IValue& value) { return value.isNone() ? at::Tensor() : value.toTensor(); }

// A dtype that is None means float32.
at::ScalarType DTypeOrFloat(const c10::IValue& value) { return value.isNone() ? at::kFloat : value.toScalarType(); }

// A bound that is None is that of the codes' dtype.
CodeRange RangeOf(const c10::IValue& low, const c10::IValue& high, at::ScalarType dtype) {
  TORCH_CHECK(at::isIntegralType(dtype, /*includeBool=*/false) && c10::elementSize(dtype) <= 4, "Quantizing to ", dtype,
              " is not supported.");
  const int64_t levels = int64_t{1} << 8 * c10::elementSize(dtype), least = c10::isSignedType(dtype) ? -levels / 2 : 0;
  return {low.isNone() ? least : low.toScalar().toLong(),
          high.isNone() ? least + levels - 1 : high.toScalar().toLong()};
}

// Splits each axis in two: the blocks, and the positions within a block.
at::Tensor InBlocks(const at::Tensor& tensor, at::IntArrayRef block) {
  TORCH_CHECK(std::cmp_equal(block.size(), tensor.dim()), "The blocks ", block, " do not fit ", tensor.sizes());
  at::DimVector sizes;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    const bool is_whole = block[axis] == tensor.size(axis);
    TORCH_CHECK(is_whole || (block[axis] > 0 && tensor.size(axis) % block[axis] == 0), "The blocks ", block,
                " do not fit ", tensor.sizes());
    sizes.append({is_whole ? 1 : tensor.size(axis) / block[axis], block[axis]});
  }
  return tensor.reshape(sizes);
}

// Shapes a scale or a zero for broadcasting. A 0-d tensor stays so, since it stands for a Python number.
at::Tensor ForEachBlock(const at::Tensor& numbers, const at::Tensor& blocks) {
  at::DimVector sizes(blocks.sizes());
  for (size_t axis = 1; axis < sizes.size(); axis += 2) sizes[axis] = 1;
  return numbers.dim() == 0 ? numbers : numbers.reshape(sizes);
}

at::Tensor Quantized(const at::Tensor& values, const AffineMapping& mapping, CodeRange range) {
  const at::Tensor blocks = InBlocks(values, mapping.block);
  at::Tensor codes = (blocks * ForEachBlock(mapping.scale.reciprocal(), blocks)).round_();
  if (mapping.zero.defined() && mapping.zero.numel() > 0) codes = codes + ForEachBlock(mapping.zero, blocks);
  return codes.clamp_(range.first, range.second).reshape(values.sizes()).to(mapping.dtype);
}

at::Tensor Dequantized(const at::Tensor& codes, const AffineMapping& mapping) {
  at::Tensor blocks = InBlocks(codes.to(mapping.dtype), mapping.block);
  if (mapping.zero.defined()) blocks = blocks - ForEachBlock(mapping.zero.to(mapping.dtype), blocks);
  return (blocks * ForEachBlock(mapping.scale, blocks)).reshape(codes.sizes()).to(mapping.dtype);
}

// The scale and zero that make the codes span each block's values and 0. `kind` is a name of torchao's MappingType.
std::pair<at::Tensor, at::Tensor> ChosenMapping(const at::Tensor& values, at::IntArrayRef block, std::string_view kind,
                                                CodeRange range, double least_scale) {
  const auto [low, high] = range;
  at::DimVector within;
  for (size_t axis = 0; axis < block.size(); ++axis) within.push_back(2 * axis + 1);
  const at::Tensor blocks = InBlocks(values, block);
  const at::Tensor least = blocks.amin(within).clamp_max(0), most = blocks.amax(within).clamp_min(0);
  if (kind == "ASYMMETRIC") {
    const at::Tensor scale = ((most - least) / (high - low)).clamp_min(least_scale);
    return {scale, (low - (least / scale).round()).clamp(low, high)};
  }
  TORCH_CHECK(kind == "SYMMETRIC" || kind == "SYMMETRIC_NO_CLIPPING_ERR", "There is no mapping type ", kind);
  const at::Tensor scale =
      kind == "SYMMETRIC" ? at::maximum(-least, most) / ((high - low) / 2.0) : at::maximum(least / low, most / high);
  return {scale.clamp_min(least_scale), at::full_like(scale, (high + low + 1) / 2)};
}

// How each family of operators gives its mapping. All have their tensor first.

AffineMapping PerTensor(Inputs in, at::ScalarType dtype) {
  const auto as_number = [](const c10::IValue& value, at::ScalarType type) {
    return value.isTensor() ? value.toTensor().view(at::IntArrayRef()) : at::scalar_tensor(value.toScalar(), type);
  };
  return {in[0].toTensor().sizes().vec(), as_number(in[1], at::kDouble), as_number(in[2], at::kLong), dtype};
}

AffineMapping PerChannel(Inputs in, at::ScalarType dtype) {
  std::vector<int64_t> block = in[0].toTensor().sizes().vec();
  block.at(c10::maybe_wrap_dim(in[3].toInt(), block.size())) = 1;
  return {block, in[1].toTensor(), TensorOrUndefined(in[2]), dtype};
}

AffineMapping PerGroup(Inputs in, at::ScalarType dtype) {
  return {{1, std::min(in[6].toInt(), in[0].toTensor().size(-1))}, in[1].toTensor(), TensorOrUndefined(in[2]), dtype};
}

AffineMapping PerBlock(Inputs in, at::ScalarType dtype) {
  return {in[1].toIntVector(), in[2].toTensor(), TensorOrUndefined(in[3]), dtype};
}

using Results = c10::SmallVector<at::Tensor, 2>;

// PT2E's operators end with the codes' range and dtype, and compute in float32.
template <AffineMapping (*kMapping)(Inputs, at::ScalarType)>
Results QuantizeAsPt2e(Inputs in) {
  const Inputs last = in.slice(in.size() - 3);
  AffineMapping mapping = kMapping(in, last[2].toScalarType());
  if (mapping.scale.dim() == 0) mapping.scale = mapping.scale.to(at::kDouble);
  return {Quantized(in[0].toTensor().to(at::kFloat), mapping, RangeOf(last[0], last[1], mapping.dtype))};
}

Results QuantizeAffine(Inputs in) {
  const at::ScalarType dtype = in[4].toScalarType();
  return {Quantized(in[0].toTensor(), PerBlock(in, dtype), RangeOf(in[5], in[6], dtype))};
}

template <bool kIsSymmetric>
Results ChooseForTensor(Inputs in) {
  const at::Tensor values = in[0].toTensor().flatten();
  const at::ScalarType dtype = in[4].toScalarType();
  auto [scale, zero] = ChosenMapping(values, values.sizes(), kIsSymmetric ? "SYMMETRIC" : "ASYMMETRIC",
                                     RangeOf(in[1], in[2], dtype), in[3].toDouble());
  if (kIsSymmetric) zero.fill_(dtype == at::kByte ? 128 : 0);
  return {scale.to(at::kDouble), zero.to(at::kLong)};
}

Results ChooseAffine(Inputs in) {
  const at::Tensor& values = in[0].toTensor();
  const std::vector<int64_t> block = in[2].toIntVector();
  const double least_normal = values.scalar_type() == at::kHalf ? 0x1p-14 : std::numeric_limits<float>::min();
  auto [scale, zero] = ChosenMapping(values, block, in[1].toStringView(), RangeOf(in[4], in[5], in[3].toScalarType()),
                                     in[6].isNone() ? least_normal : in[6].toDouble());
  // Without `keepdim`, an axis that is one whole block is dropped.
  for (int64_t axis = values.dim() - 1; axis >= 0 && !in[9].toBool(); --axis) {
    if (block[axis] != 1 && block[axis] == values.size(axis)) scale = scale.squeeze(axis), zero = zero.squeeze(axis);
  }
  const at::ScalarType usual_zero = in[1].toStringView() == "ASYMMETRIC" ? at::kInt : zero.scalar_type();
  return {in[7].isNone() ? scale : scale.to(in[7].toScalarType()),
          zero.to(in[8].isNone() ? usual_zero : in[8].toScalarType())};
}

struct QuantizationOperator {
  const char* space;
  // The schema, without its namespace.
  std::string schema;
  // A dequantizing operator has `mapping`, and its result's dtype is its last argument. Any other has `run`.
  AffineMapping (*mapping)(Inputs, at::ScalarType);
  Results (*run)(Inputs);
};

// The operators are registered under our own namespace, which the analyses know to allocate their results.
constexpr std::string_view kQuantizationNamespace = "libtorch_node::";

const std::vector<QuantizationOperator>& QuantizationOperators() {
  static const auto* operators = [] {
    const char *pt2e = "quantized_decomposed", *torchao = "torchao";
    const std::string range = "int quant_min, int quant_max, ScalarType dtype";
    const std::string numbers = "(Tensor input, float scale, int zero_point, " + range;
    const std::string tensors = ".tensor(Tensor input, Tensor scale, Tensor zero_point, " + range;
    const std::string channels = "(Tensor input, Tensor scales, Tensor? zero_points, ";
    const std::string blocks = "(Tensor input, int[] block_size, Tensor scale, Tensor? zero_point, ScalarType ";
    const std::string bounds = ", Scalar? quant_min=None, Scalar? quant_max=None";
    const std::string one = ") -> Tensor", out = ", *, ScalarType? out_dtype=None" + one, two = ") -> (Tensor, Tensor)";
    const std::string choice = ".tensor(Tensor input, int quant_min, int quant_max, float eps, ScalarType dtype" + two;
    return new std::vector<QuantizationOperator>{
        {pt2e, "quantize_per_tensor" + numbers + one, nullptr, QuantizeAsPt2e<PerTensor>},
        {pt2e, "quantize_per_tensor" + tensors + one, nullptr, QuantizeAsPt2e<PerTensor>},
        {pt2e, "quantize_per_channel" + channels + "int axis, " + range + one, nullptr, QuantizeAsPt2e<PerChannel>},
        {pt2e, "dequantize_per_tensor" + numbers + out, PerTensor, nullptr},
        {pt2e, "dequantize_per_tensor" + tensors + out, PerTensor, nullptr},
        {pt2e, "dequantize_per_channel" + channels + "int axis, " + range + out, PerChannel, nullptr},
        {pt2e,
         "dequantize_per_channel_group" + channels + range + ", int group_size=128, ScalarType output_dtype=6" + one,
         PerGroup, nullptr},
        {pt2e, "choose_qparams" + choice, nullptr, ChooseForTensor<false>},
        {pt2e, "choose_qparams_symmetric" + choice, nullptr, ChooseForTensor<true>},
        {torchao, "quantize_affine" + blocks + "output_dtype" + bounds + one, nullptr, QuantizeAffine},
        {torchao, "dequantize_affine" + blocks + "input_dtype" + bounds + ", ScalarType output_dtype=6" + one, PerBlock,
         nullptr},
        {torchao,
         "choose_qparams_affine(Tensor input, str mapping_type, int[] block_size, ScalarType target_dtype" + bounds +
             ", float? eps=None, ScalarType? scale_dtype=None, ScalarType? zero_point_dtype=None, bool keepdim=False" +
             two,
         nullptr, ChooseAffine},
    };
  }();
  return *operators;
}

void RegisterQuantizationOperator(const QuantizationOperator& each) {
  const std::string schema = c10::str(kQuantizationNamespace, each.schema);
  const auto run = [&each, count = torch::jit::parseSchema(schema).arguments().size()](torch::jit::Stack& stack) {
    const Inputs in = torch::jit::last(stack, count);
    const Results results =
        each.run ? each.run(in) : Results{Dequantized(in[0].toTensor(), each.mapping(in, DTypeOrFloat(in.back())))};
    torch::jit::drop(stack, count);
    stack.insert(stack.end(), results.begin(), results.end());
  };
  torch::jit::registerOperator({schema, torch::jit::Operation(run), c10::AliasAnalysisKind::FROM_SCHEMA});
}

const QuantizationOperator* EntryFor(const Node* node) {
  const std::string_view name = node->kind().toQualString();
  const auto found = std::ranges::find_if(QuantizationOperators(), [&](const QuantizationOperator& each) {
    return std::string_view(each.schema).substr(0, each.schema.find_first_of(".(")) == node->kind().toUnqualString();
  });
  return name.starts_with(kQuantizationNamespace) && found != QuantizationOperators().end() ? &*found : nullptr;
}

}  // namespace

const torch::jit::Operator* FindQuantizationOperator(const std::string& name, const std::string& overload) {
  if (name.starts_with("aten::")) return nullptr;
  const std::string start = name + (overload.empty() ? "" : ".") + overload + "(";
  const auto is_named = [&](const auto& each) { return c10::str(each.space, "::", each.schema).starts_with(start); };
  if (std::ranges::none_of(QuantizationOperators(), is_named)) return nullptr;
  static std::once_flag once;
  std::call_once(once, [] { std::ranges::for_each(QuantizationOperators(), RegisterQuantizationOperator); });
  return torch::jit::findOperatorFor({c10::str(kQuantizationNamespace, name.substr(name.find("::") + 2)), overload})
      .get();
}

bool Dequantizes(const Node* node) {
  const QuantizationOperator* entry = node->kind().is_aten() || node->kind().is_prim() ? nullptr : EntryFor(node);
  return entry != nullptr && entry->mapping != nullptr;
}

AffineMapping MappingOf(const Node* node, Inputs inputs) {
  return EntryFor(node)->mapping(inputs, DTypeOrFloat(inputs.back()));
}

}  // namespace ltn
