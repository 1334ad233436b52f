#include <algorithm>
#include <array>
#include <vector>

#include "ops/vision.h"

namespace ltn {
namespace {

constexpr int64_t kNmsBlock = 256;
constexpr int64_t kNmsComparisonsPerThread = 16384;

template <class T>
struct NmsBox {
  T left, top, right, bottom;

  T Area() const { return (right - left) * (bottom - top); }

  bool Suppresses(const NmsBox& other, double threshold) const {
    const T width = std::max<T>(0, std::min(right, other.right) - std::max(left, other.left));
    const T height = std::max<T>(0, std::min(bottom, other.bottom) - std::max(top, other.top));
    const T shared = width * height;
    // Most pairs do not overlap, and need no division.
    if (shared == 0 && threshold >= 0) return false;
    return shared / (Area() + other.Area() - shared) > threshold;
  }
};

// Each block of boxes is compared in parallel with the boxes kept from earlier blocks, and then serially with itself.
template <class T>
std::vector<int64_t> KeepBestBoxes(const at::Tensor& corners, const at::Tensor& ranking, double threshold) {
  const auto* boxes = static_cast<const NmsBox<T>*>(corners.const_data_ptr());
  const int64_t* order = ranking.const_data_ptr<int64_t>();
  std::vector<NmsBox<T>> kept;
  std::vector<int64_t> indices;
  const auto survives = [&](int64_t rank, int64_t first_rival) {
    const NmsBox<T> box = boxes[order[rank]];
    return std::none_of(kept.begin() + first_rival, kept.end(),
                        [&](const NmsBox<T>& rival) { return rival.Suppresses(box, threshold); });
  };
  std::array<bool, kNmsBlock> alive;
  for (int64_t start = 0; start < ranking.numel(); start += kNmsBlock) {
    const int64_t end = std::min(start + kNmsBlock, ranking.numel());
    const int64_t earlier = std::ssize(kept);
    at::parallel_for(start, end, 1 + kNmsComparisonsPerThread / (earlier + 1), [&](int64_t from, int64_t to) {
      for (int64_t rank = from; rank < to; ++rank) alive[rank - start] = survives(rank, 0);
    });
    for (int64_t rank = start; rank < end; ++rank) {
      if (!alive[rank - start] || !survives(rank, earlier)) continue;
      kept.push_back(boxes[order[rank]]);
      indices.push_back(order[rank]);
    }
  }
  return indices;
}

}  // namespace

at::Tensor Nms(const at::Tensor& boxes, const at::Tensor& scores, double threshold) {
  TORCH_CHECK(boxes.dim() == 2 && boxes.size(1) == 4, "nms: boxes must have the shape [N, 4], got ", boxes.sizes());
  TORCH_CHECK(scores.dim() == 1 && scores.size(0) == boxes.size(0), "nms: scores must have the shape [", boxes.size(0),
              "], got ", scores.sizes());
  const bool wide = boxes.scalar_type() == at::kDouble;
  const at::Tensor corners = ForHostKernel(boxes, wide);
  const at::Tensor ranking = scores.cpu().argsort(/*stable=*/true, /*dim=*/0, /*descending=*/true).contiguous();
  const auto keep = wide ? KeepBestBoxes<double> : KeepBestBoxes<float>;
  return at::tensor(keep(corners, ranking, threshold), at::kLong).to(boxes.device());
}

}  // namespace ltn
