// A weight is absent while its storage has a size but no memory, and holds the source from which it can be made again.
// Absent weights let a model be packed piece by piece, and stay in memory only in its packed form.
//
// Views of an absent weight work as usual, but nothing may read its elements before `Restore`. Once a model is loaded,
// PackedOriginals guarantees that.
#pragma once

#include <memory>
#include <optional>

#include "engine/base/torch.h"

namespace ltn {

// Some entries of a weight's first axis, each flattened to a row.
struct WeightRows {
  at::Tensor numbers;
  // If these are defined, the numbers are integer codes for the weights (code - zero) * scale. Both are float32, and
  // have a column for each group of codes in a row.
  at::Tensor scales = {};
  at::Tensor zeros = {};
  // Whether the file's author chose speed over the last digits, so that a product may round its inputs.
  bool may_round_inputs = false;

  at::Tensor Dequantized() const;
};

class WeightSource {
 public:
  virtual ~WeightSource() = default;
  // Writes the storage's contents into a tensor of bytes.
  virtual void Fill(const at::Tensor& bytes) const = 0;
  // Reads rows of a row-major `weight` that fills the storage, if that is possible without `Fill`.
  virtual std::optional<WeightRows> Read(const at::Tensor& /*weight*/, int64_t /*first*/, int64_t /*end*/) const {
    return std::nullopt;
  }
};

// Frees the storage's memory.
void MakeAbsent(const c10::Storage& storage, std::shared_ptr<const WeightSource> source);

// A row-major CPU tensor that is absent from the start.
at::Tensor NewAbsent(at::IntArrayRef sizes, at::ScalarType dtype, std::shared_ptr<const WeightSource> source);

// Null unless the storage is absent.
const WeightSource* SourceOf(const c10::Storage& storage);

// These do nothing to a weight that is in memory.
void Restore(const c10::Storage& storage);
void Restore(const at::Tensor& tensor);

// Restores the weight only if its source cannot give the rows.
WeightRows ReadRows(const at::Tensor& weight, int64_t first, int64_t end);

}  // namespace ltn
