#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>

#include "engine/kernels/operators/operators.h"

namespace ltn::own {
namespace {

struct Widths {
  at::DimVector before;
  at::DimVector after;
};

// PyTorch lists the widths in pairs, from the last axis backwards. A negative one crops, which is left to LibTorch.
std::optional<Widths> ReadWidths(const at::Tensor& x, const at::DimVector& pairs) {
  const auto is_usual = [](int64_t width) { return width >= 0 && width <= INT32_MAX; };
  if (!HasFloats(x) || pairs.size() % 2 != 0 || std::ssize(pairs) > 2 * x.dim() ||
      !std::ranges::all_of(pairs, is_usual))
    return std::nullopt;
  Widths widths{at::DimVector(x.dim(), 0), at::DimVector(x.dim(), 0)};
  for (size_t pair = 0; pair < pairs.size() / 2; ++pair)
    widths.before[x.dim() - 1 - pair] = pairs[2 * pair], widths.after[x.dim() - 1 - pair] = pairs[2 * pair + 1];
  return widths;
}

at::Tensor PadWithNumber(Arguments arguments, double value) {
  const at::Tensor& x = arguments[0].toTensor();
  const auto widths = ReadWidths(x, arguments[1].toDimVector());
  if (!widths || (std::isfinite(value) && std::abs(value) > FLT_MAX)) return {};
  return Padded(x, widths->before, widths->after, static_cast<float>(value), OrderOf(x));
}

// Copies the three parts along `axis`, each of which has three parts along the next axis, and so on.
void AddParts(Copies& copies, const View& to, const View& from, size_t axis, const Widths& widths, bool reflects) {
  if (axis == to.sizes.size()) return copies.Add(to, from);
  const int64_t size = from.sizes[axis], before = widths.before[axis], after = widths.after[axis];
  const auto add = [&](int64_t start, const View& part) {
    if (part.sizes[axis] > 0)
      AddParts(copies, to.Narrowed(axis, start, part.sizes[axis]), part, axis + 1, widths, reflects);
  };
  add(0, reflects ? from.Narrowed(axis, 1, before).Flipped(axis) : from.Expanded(axis, before));
  add(before, from);
  add(before + size, reflects ? from.Narrowed(axis, size - 1 - after, after).Flipped(axis)
                              : from.Narrowed(axis, size - 1, 1).Expanded(axis, after));
}

at::Tensor PadWithEdge(Arguments arguments, bool reflects) {
  const at::Tensor& x = arguments[0].toTensor();
  const at::DimVector pairs = arguments[1].toDimVector();
  const auto widths = ReadWidths(x, pairs);
  if (!widths || (pairs.size() != 2 && pairs.size() != 4) || x.dim() != std::ssize(pairs) / 2 + 2) return {};
  at::DimVector sizes(x.sizes());
  for (int64_t axis = 2; axis < x.dim(); ++axis) {
    if (reflects && std::max(widths->before[axis], widths->after[axis]) >= sizes[axis]) return {};
    sizes[axis] += widths->before[axis] + widths->after[axis];
  }
  at::Tensor result = NewFloats(sizes, OrderOf(x));
  Copies copies;
  AddParts(copies, View(result), View(x), 2, *widths, reflects);
  std::move(copies).Run();
  return result;
}

}  // namespace

at::Tensor Pad(Arguments arguments) {
  const std::string_view mode = arguments[2].toStringView();
  if (mode == "constant") return PadWithNumber(arguments, arguments[3].toOptional<double>().value_or(0));
  const bool is_known = arguments[3].isNone() && (mode == "reflect" || mode == "replicate");
  return is_known ? PadWithEdge(arguments, mode == "reflect") : at::Tensor();
}

at::Tensor ConstantPad(Arguments arguments) {
  const bool is_real = arguments[2].isInt() || arguments[2].isDouble();
  return is_real ? PadWithNumber(arguments, arguments[2].toScalar().toDouble()) : at::Tensor();
}

at::Tensor ReflectionPad(Arguments arguments) { return PadWithEdge(arguments, true); }

at::Tensor ReplicationPad(Arguments arguments) { return PadWithEdge(arguments, false); }

}  // namespace ltn::own
