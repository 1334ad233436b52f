#include "engine/formats/exported/compact_forms.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "engine/kernels/quantization.h"

namespace ltn {
namespace {

bool IsOfBytes(const at::Tensor& tensor) {
  return tensor.scalar_type() == at::kChar || tensor.scalar_type() == at::kByte;
}

bool IsOfHalves(const at::Tensor& tensor) {
  return tensor.scalar_type() == at::kBFloat16 || tensor.scalar_type() == at::kHalf;
}

// Each method follows a value one step towards the stored tensors, and gives null or an undefined tensor if it cannot.
class FormReader {
 public:
  FormReader(const WeightNames& names, const StoredWeights& weights) : names_(names), weights_(weights) {}

  std::optional<CompactForm> Read(Node* node) {
    Value* result = node->output();
    const bool fits = Dequantizes(node)       ? ReadDequantize(node)
                      : Is(node, {"reshape"}) ? ReadOwn(result)
                                              : ReadCast(result);
    return fits ? std::optional(std::move(form_)) : std::nullopt;
  }

 private:
  Node* Step(Value* value, std::string_view name, size_t inputs) {
    Node* node = value != nullptr ? value->node() : nullptr;
    if (node == nullptr || !Is(node, {name}) || node->inputs().size() != inputs) return nullptr;
    form_.values.push_back(value);
    return node;
  }

  Value* BeforeFloat(Value* value) {
    Node* node = value->node();
    if (node->kind() != aten::_to_copy || torch::jit::toIValue(node->input(1)) != c10::IValue(at::kFloat) ||
        !std::ranges::all_of(std::array{2, 3, 4, 6}, [&](int index) { return IsNone(node->input(index)); }))
      return nullptr;
    form_.values.push_back(value);
    return node->input(0);
  }

  at::Tensor Stored(Value* value) {
    const auto name = names_.find(value);
    if (name == names_.end() || weights_.At(name->second).numel() == 0) return {};
    form_.values.push_back(value);
    return weights_.At(name->second).detach();
  }

  bool TakeNumbers(Value* value) {
    form_.numbers = value;
    form_.weight.numbers = Stored(value);
    return form_.weight.numbers.defined() && form_.weight.numbers.dim() > 0;
  }

  bool TakeParametrized(Value* value) { return TakeNumbers(value) && ParametrizedName(names_.at(value)); }

  // `export` casts a weight that 16 bits hold. torchao casts its transposed codes, or multiplies by them as integers,
  // and scales the product.
  bool ReadCast(Value* result) {
    Value* value = BeforeFloat(result);
    // The product in float32 differs in its last bits, which only the optimiser may do.
    if (Node* product = weights_.AreDeferred() ? Step(value, "_int_mm", 2) : nullptr)
      form_.integer_inputs = product->input(0), value = product->input(1);
    if (Node* turn = Step(value, "t", 1)) form_.is_transposed = true, value = turn->input(0);
    if (!TakeParametrized(value)) return false;
    const at::Tensor& numbers = form_.weight.numbers;
    form_.weight.sizes = numbers.sizes().vec();
    return numbers.is_contiguous() && (IsOfHalves(numbers) || IsOfBytes(numbers));
  }

  // The codes before `cat([codes & 15, codes >> 4], 2)`.
  Value* BeforeNibbles(Value* value) {
    Node* cat = Step(value, "cat", 2);
    Node* list = cat && IsInteger(cat->input(1), 2) ? Step(cat->input(0), "ListConstruct", 2) : nullptr;
    Node* low = list ? Step(list->input(0), "bitwise_and", 2) : nullptr;
    Node* high = low ? Step(list->input(1), "bitwise_right_shift", 2) : nullptr;
    const bool fits =
        high && IsInteger(low->input(1), 15) && IsInteger(high->input(1), 4) && low->input(0) == high->input(0);
    return fits ? low->input(0) : nullptr;
  }

  static bool IsInteger(const Value* value, int64_t expected) {
    return torch::jit::toIValue(value) == c10::IValue(expected);
  }

  // What python/exporter/quantization.py writes, with an axis for the codes of a group.
  bool ReadOwn(Value* result) {
    CompactWeight& weight = form_.weight;
    Node* reshape = Step(result, "reshape", 2);
    Node* product = reshape ? Step(reshape->input(0), "mul", 2) : nullptr;
    if (product == nullptr) return false;
    weight.scales = Stored(BeforeFloat(product->input(1)));
    Value* codes = product->input(0);
    if (Node* centred = Step(codes, "sub", 3)) {
      weight.has_nibbles = true;
      weight.zeros = Stored(BeforeFloat(centred->input(1)));
      codes = weight.zeros.defined() && IsInteger(centred->input(2), 1) ? BeforeNibbles(centred->input(0)) : nullptr;
    }
    const auto sizes = torch::jit::toIValue(reshape->input(1));
    if (!sizes || !weight.scales.defined() || !TakeParametrized(codes) || weight.numbers.dim() != 3) return false;
    const int64_t rows = weight.numbers.size(0);
    weight.groups = weight.numbers.size(1);
    weight.sizes = {rows, weight.groups * weight.numbers.size(2) * (weight.has_nibbles ? 2 : 1)};
    weight.may_round_inputs = true;
    const auto is_header = [&](const at::Tensor& part) {
      return !part.defined() || (part.is_contiguous() && part.sizes() == at::IntArrayRef{rows, weight.groups, 1});
    };
    return weight.numbers.scalar_type() == (weight.has_nibbles ? at::kByte : at::kChar) &&
           sizes->toIntVector() == weight.sizes && is_header(weight.scales) && is_header(weight.zeros);
  }

  bool ReadDequantize(Node* node) {
    CompactWeight& weight = form_.weight;
    form_.values.push_back(node->output());
    if (!TakeNumbers(node->input(0)) || !IsOfBytes(weight.numbers) || !weight.numbers.is_contiguous()) return false;
    std::vector<c10::IValue> inputs{weight.numbers};
    for (Value* input : node->inputs().slice(1)) {
      const auto known = IsTensor(input) ? std::optional<c10::IValue>(Stored(input)) : torch::jit::toIValue(input);
      if (!known || (known->isTensor() && !known->toTensor().defined())) return false;
      inputs.push_back(*known);
    }
    const auto [block, scale, zero, dtype] = MappingOf(node, inputs);
    weight.sizes = weight.numbers.sizes().vec();
    weight.scales = scale, weight.zeros = zero;
    if (dtype != at::kFloat || block.size() != weight.sizes.size()) return false;
    // A block must be the whole weight, a whole row, or a run of a matrix's row.
    const bool is_run = block.size() == 2 && block[1] > 0 && weight.sizes[1] % block[1] == 0;
    if (block != weight.sizes &&
        (block[0] != 1 || (!is_run && !std::equal(block.begin() + 1, block.end(), weight.sizes.begin() + 1))))
      return false;
    weight.groups = is_run ? weight.sizes[1] / block[1] : 1;
    const int64_t count = block == weight.sizes ? 1 : weight.sizes[0] * weight.groups;
    const auto is_header = [&](const at::Tensor& part) {
      return !part.defined() || (part.is_contiguous() && part.numel() == count);
    };
    if (!is_header(scale) || !is_header(zero)) return false;
    // A tensor of scales in float64 makes Python multiply in float64, which float32 matches only if it holds them.
    if (scale.scalar_type() != at::kDouble || scale.dim() == 0) return true;
    Restore(scale);
    return scale.to(at::kFloat).to(at::kDouble).equal(scale);
  }

  const WeightNames& names_;
  const StoredWeights& weights_;
  CompactForm form_;
};

}  // namespace

std::optional<CompactForm> ReadCompactForm(Node* node, const WeightNames& names, const StoredWeights& weights) {
  const bool may_end_one = Dequantizes(node) || node->kind() == aten::reshape || node->kind() == aten::_to_copy;
  return may_end_one ? FormReader(names, weights).Read(node) : std::nullopt;
}

std::optional<std::string> ParametrizedName(const std::string& original) {
  std::vector<std::string> steps = SplitName(original);
  if (steps.size() < 3 || steps[steps.size() - 3] != "parametrizations" || !steps.back().starts_with("original"))
    return std::nullopt;
  steps.pop_back();
  steps.erase(steps.end() - 2);
  return c10::Join(".", steps);
}

}  // namespace ltn
