#include "engine/kernels/elementwise/formula.h"

#include <algorithm>
#include <utility>

#include "engine/base/storage_view.h"
#include "engine/kernels/base/copies.h"
#include "engine/kernels/elementwise/tile_loop.h"

namespace ltn {
namespace {

// What a term is in one call.
struct Operand {
  // kNumber is a Python number or a 0-d int64, and kDouble is a 0-d float64.
  enum Type { kFloat, kFlags, kNumber, kDouble };

  Type type = kFloat;
  at::DimVector sizes;
  // Null for a number, and for a term that is yet to be computed. It may point to `made`.
  const at::Tensor* tensor = nullptr;
  at::Tensor made;
  float number = 0;

  // In floating point, since broadcasting can give any size.
  double count() const {
    double count = 1;
    for (const int64_t size : sizes) count *= size;
    return count;
  }

  void Own(at::Tensor result) { tensor = &(made = std::move(result)); }
};

bool ReadTensor(const at::Tensor& tensor, Operand& operand) {
  if (!IsPlain(tensor) || tensor.numel() == 0) return false;
  const at::ScalarType dtype = tensor.scalar_type();
  operand.tensor = &tensor;
  operand.sizes.assign(tensor.sizes().begin(), tensor.sizes().end());
  if (dtype != at::kFloat)
    operand.type = dtype == at::kBool ? Operand::kFlags : dtype == at::kLong ? Operand::kNumber : Operand::kDouble;
  return dtype == at::kFloat || dtype == at::kBool ||
         (tensor.dim() == 0 && (dtype == at::kLong || dtype == at::kDouble));
}

bool Broadcast(at::DimVector& sizes, const at::DimVector& other) {
  if (other.size() > sizes.size()) sizes.insert(sizes.begin(), other.size() - sizes.size(), 1);
  auto size = sizes.rbegin();
  for (auto wanted = other.rbegin(); wanted != other.rend(); ++wanted, ++size) {
    if (*size == 1) *size = *wanted;
    if (*wanted != 1 && *wanted != *size) return false;
  }
  return true;
}

bool IsHeldAlone(const at::Tensor& tensor) {
  const c10::Storage& storage = tensor.storage();
  return tensor.use_count() == 1 && storage.use_count() == 1 && storage.resizable() &&
         storage.nbytes() == tensor.nbytes() && !tensor.requires_grad();
}

class Evaluation {
 public:
  explicit Evaluation(const Formula& formula) : formula_(formula), operands_(formula.size()) {}

  bool Read(c10::ArrayRef<c10::IValue> inputs) {
    for (size_t index = 0; index < formula_.size(); ++index) {
      const Term& term = formula_[index];
      if (!(term.is_computed() ? Infer(term, operands_[index]) : ReadLeaf(term, inputs, operands_[index])))
        return false;
    }
    return true;
  }

  // A term that is smaller than the result, such as a gate for each channel, gets a loop of its own.
  at::Tensor Compute(int result) {
    const Operand& whole = operands_[result];
    std::array<bool, kMaxTerms> is_needed{};
    is_needed[result] = true;
    Operand* leader = nullptr;
    for (int index = result; index >= 0; --index) {
      if (!is_needed[index]) continue;
      Operand& operand = operands_[index];
      if (IsStep(index) && operand.count() < whole.count()) operand.Own(Compute(index));
      for (const int each : formula_[index].operands) {
        if (IsStep(index) && each >= 0) is_needed[each] = true;
      }
      const bool may_lead =
          operand.tensor && operand.type == Operand::kFloat && operand.sizes.size() == whole.sizes.size();
      if (may_lead && (leader == nullptr || operand.count() >= leader->count())) leader = &operand;
    }
    const AxisOrder order = leader != nullptr ? OrderOf(*leader->tensor) : RowMajor(whole.sizes.size());
    const bool reuses = result + 1 == std::ssize(formula_) && leader != nullptr && leader->sizes == whole.sizes &&
                        IsInOrder(*leader->tensor, order) && IsHeldAlone(*leader->tensor) &&
                        formula_[leader - operands_.data()].kind == Term::kInput;
    at::Tensor output = reuses ? *leader->tensor : NewFloats(whole.sizes, order);
    TileLoop loop(output, order);
    std::array<int, kMaxTerms> slots;
    for (int index = 0; index <= result; ++index) {
      if (!is_needed[index]) continue;
      Operand& operand = operands_[index];
      if (IsStep(index)) {
        std::array<int, 3> places = formula_[index].operands;
        for (int& each : places) each = each >= 0 ? slots[each] : each;
        slots[index] = loop.AddStep(formula_[index], places);
      } else if (operand.tensor == nullptr) {
        slots[index] = loop.AddNumber(operand.number);
      } else {
        if (operand.type == Operand::kFloat && operand.sizes == whole.sizes && IsAcross(*operand.tensor, order))
          operand.Own(Copied(*operand.tensor, order));
        slots[index] = loop.AddSource(*operand.tensor);
      }
    }
    std::move(loop).Run();
    return output;
  }

 private:
  bool IsStep(int index) const { return formula_[index].is_computed() && operands_[index].tensor == nullptr; }

  // Whether the loop would read each number of the tensor from another cache line.
  static bool IsAcross(const at::Tensor& tensor, const AxisOrder& order) {
    const auto fastest =
        std::find_if(order.rbegin(), order.rend(), [&](int64_t axis) { return tensor.size(axis) > 1; });
    return fastest != order.rend() && tensor.stride(*fastest) > 4;
  }

  bool ReadLeaf(const Term& term, c10::ArrayRef<c10::IValue> inputs, Operand& operand) const {
    if (term.kind == Term::kTensor) return ReadTensor(term.tensor, operand);
    if (term.kind == Term::kPerChannel) {
      const at::DimVector& of = operands_[term.operands[0]].sizes;
      if (of.size() < 2 || of[1] != term.tensor.numel()) return false;
      at::DimVector sizes(of.size() - 1, 1);
      sizes[0] = of[1];
      operand.Own(
          ViewOfStorage(term.tensor, at::kFloat, sizes, at::DimVector(sizes.size(), 1), term.tensor.storage_offset()));
      return ReadTensor(operand.made, operand);
    }
    if (term.kind == Term::kInput && inputs[term.input].isTensor())
      return ReadTensor(inputs[term.input].toTensor(), operand);
    const c10::IValue value = term.kind == Term::kInput ? inputs[term.input] : term.number;
    if (!value.isInt() && !value.isDouble()) return false;
    operand.type = Operand::kNumber;
    operand.number = value.isInt() ? static_cast<float>(value.toInt()) : static_cast<float>(value.toDouble());
    return true;
  }

  // A 0-d tensor decides the result's dtype only if no operand has an axis.
  bool Infer(const Term& term, Operand& result) const {
    bool has_float = false, has_float_axes = false, has_double = false;
    for (size_t place = 0; place < term.operands.size() && term.operands[place] >= 0; ++place) {
      const Operand& operand = operands_[term.operands[place]];
      const bool is_condition = term.kind == Term::kChoose && place == 0;
      if ((operand.type == Operand::kFlags) != is_condition || !Broadcast(result.sizes, operand.sizes)) return false;
      has_float |= operand.type == Operand::kFloat;
      has_float_axes |= operand.type == Operand::kFloat && !operand.sizes.empty();
      has_double |= operand.type == Operand::kDouble;
    }
    if (term.has_sizes_of >= 0) {
      const Operand& target = operands_[term.has_sizes_of];
      if (target.type != Operand::kFloat || target.sizes != result.sizes) return false;
    }
    return has_float_axes || (has_float && !has_double);
  }

  const Formula& formula_;
  c10::SmallVector<Operand, 6> operands_;
};

}  // namespace

at::Tensor Evaluate(const Formula& formula, c10::ArrayRef<c10::IValue> inputs) {
  Evaluation evaluation(formula);
  return evaluation.Read(inputs) ? evaluation.Compute(formula.size() - 1) : at::Tensor();
}

}  // namespace ltn
