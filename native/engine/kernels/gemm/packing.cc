#include "engine/kernels/gemm/packing.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <vector>

#include "engine/weights/absent.h"

namespace ltn {
namespace {

// A piece of this many numbers stays in the processor's cache between being read and being packed.
constexpr int64_t kPieceNumbers = 256 << 10;

struct Candidate {
  Encoding encoding;
  bool rounds = false;
};

// The smallest first.
std::vector<Candidate> CandidatesFor(const WeightRows& rows, std::optional<WeightFormat> quantize) {
  const int64_t groups = rows.scales.defined() ? rows.scales.size(1) : 0;
  // Each block must lie within one of the file's groups.
  const int64_t block = groups == 0 ? 0 : groups == 1 ? kMaxBlock : std::gcd(kMaxBlock, rows.numbers.size(1) / groups);
  std::vector<Candidate> candidates;
  for (const WeightFormat format : {WeightFormat::kInt4, WeightFormat::kInt8}) {
    if (block >= kMostInWord) candidates.insert(candidates.end(), {{{format, block, 1}}, {{format, block, 2}}});
    // python/exporter/quantization.py has the same blocks, where they divide the depth.
    if (quantize == format) candidates.push_back({{format, format == WeightFormat::kInt4 ? 32 : 64, 1}, true});
  }
  for (const WeightFormat format : {WeightFormat::kBFloat16, WeightFormat::kFloat16, WeightFormat::kFloat32})
    candidates.push_back({{format}});
  return candidates;
}

// The rows as dense float32. Codes are kept only if the candidate stores them, and then get a header for each block.
WeightRows Prepared(const WeightRows& rows, const Candidate& candidate) {
  const Encoding& encoding = candidate.encoding;
  if (encoding.block == 0 || candidate.rounds) return {rows.Dequantized().contiguous()};
  const int64_t blocks = CeilDivide(rows.numbers.size(1), encoding.block), groups = rows.scales.size(1);
  const auto by_block = [&](const at::Tensor& each) {
    return each.unsqueeze(2).expand({-1, groups, blocks / groups}).flatten(1).contiguous();
  };
  // The formats' codes are unsigned.
  const int64_t shift = rows.numbers.is_signed() ? 1 << (FactsOf(encoding.format).bits - 1) : 0;
  const auto shifted = [&](const at::Tensor& each) { return shift > 0 ? each + shift : each; };
  return {shifted(rows.numbers.to(at::kFloat)).contiguous(), by_block(rows.scales), by_block(shifted(rows.zeros))};
}

// Writes the panels that these rows make, starting at `first_panel`. Returns false if the candidate cannot hold them.
bool WritePiece(const WeightRows& given, const Candidate& candidate, Panels& panels, int64_t group,
                int64_t first_panel) {
  const VectorKernels& kernels = *ChosenKernels();
  const WeightRows rows = Prepared(given, candidate);
  const int64_t depth = panels.depth(), total = rows.numbers.size(0), most = kernels.panel_width;
  const int64_t blocks = candidate.encoding.block > 0 ? CeilDivide(depth, candidate.encoding.block) : 0;
  std::atomic<bool> fits = true;
  ParallelRanges(CeilDivide(total, most), depth * most * kWorkOfNumber, [&](int64_t next, int64_t end) {
    const at::Tensor scratch = NewFloats({depth + 2 * blocks, most});
    float* numbers = scratch.mutable_data_ptr<float>();
    for (; next < end && fits; ++next) {
      const int64_t count = std::min(most, total - next * most), width = RoundUp(count, kernels.lanes);
      if (count < width) std::fill_n(numbers, scratch.numel(), 0);
      const PlainPanel plain{depth, width, numbers, numbers + depth * width, numbers + (depth + blocks) * width};
      const auto turn = [&](const at::Tensor& from, float* to) {
        if (!from.defined()) return;
        kernels.transpose(FloatsOf(from) + next * most * from.size(1), from.size(1), count, from.size(1), to, width);
      };
      turn(rows.numbers, plain.numbers), turn(rows.scales, plain.scales), turn(rows.zeros, plain.zeros);
      const bool is_finite = !candidate.rounds || kernels.quantize(plain, candidate.encoding);
      if (!is_finite || !panels.Write(group, first_panel + next, plain)) fits = false;
    }
  });
  return fits;
}

bool WriteAll(const at::Tensor& weight, const Candidate& candidate, Panels& panels) {
  const int64_t width = ChosenKernels()->panel_width, columns = panels.columns();
  const int64_t piece = width * RoundUp(CeilDivide(kPieceNumbers, width * panels.depth()), at::get_num_threads());
  for (int64_t group = 0; group < panels.layout().groups; ++group) {
    for (int64_t first = 0; first < columns; first += piece) {
      const WeightRows rows =
          ReadRows(weight, group * columns + first, group * columns + std::min(first + piece, columns));
      if (!WritePiece(rows, candidate, panels, group, first / width)) return false;
    }
  }
  return true;
}

}  // namespace

std::optional<Panels> PackPanels(const at::Tensor& weight, Panels::Layout layout,
                                 std::optional<WeightFormat> quantize) {
  // A few rows rule out most formats, before memory is taken for the whole weight.
  const WeightRows sample = ReadRows(weight, 0, std::min<int64_t>(weight.size(0), 4));
  for (const Candidate& candidate : CandidatesFor(sample, quantize)) {
    if (candidate.encoding.format == WeightFormat::kFloat32 && layout.is_table) break;
    Panels trial(sample.numbers.sizes(), {1, true}, candidate.encoding);
    if (candidate.encoding.format != WeightFormat::kFloat32 && !WritePiece(sample, candidate, trial, 0, 0)) continue;
    Panels panels(weight.sizes(), layout, candidate.encoding);
    panels.may_round_inputs = sample.may_round_inputs;
    if (WriteAll(weight, candidate, panels)) return panels;
  }
  return std::nullopt;
}

}  // namespace ltn
