#pragma once

#include <functional>
#include <vector>

#include "engine/kernels/base/kernel_choice.h"

namespace ltn {

// The right-hand matrix of a product, one for each group, in any format of vector/encoding.h. As in a linear layer's
// weight, axis 0 of the weight indexes the columns, group after group. The other axes form the depth.
class Panels {
 public:
  struct Layout {
    int64_t groups = 1;
    // A table keeps each column's words together, which is faster to look up. It cannot be multiplied by.
    bool is_table = false;
    // PackedWeight joins this many leading axes into axis 0.
    int64_t column_axes = 1;

    bool operator==(const Layout&) const = default;
  };

  // The memory is uninitialized until each panel is written.
  Panels(at::IntArrayRef sizes, Layout layout, Encoding encoding);

  // Whether the weight can be packed. False if it has so few columns that padding would multiply its size.
  static bool AreWorthMaking(const at::Tensor& weight, int64_t groups = 1);

  // The number of columns, and of panels, in one group.
  int64_t columns() const { return columns_; }
  int64_t count() const { return CeilDivide(columns_, ChosenKernels()->panel_width); }
  int64_t depth() const { return depth_; }
  const Layout& layout() const { return layout_; }
  const Encoding& encoding() const { return encoding_; }

  // Returns false unless the encoding holds the panel exactly.
  bool Write(int64_t group, int64_t panel, const PlainPanel& plain);

  Product Times(const Rows& rows, const Destination& to, int64_t group = 0) const {
    return {rows, WordsAt(group, 0), columns_, to, encoding_};
  }
  IntegerProduct Times(const RoundedRows& rows, const Destination& to) const {
    return {rows, depth_, WordsAt(0, 0), columns_, to, encoding_};
  }

  // Launches a copy of the weight's entries at index_at(0) to index_at(count - 1) of axis 0, which must be valid.
  void Gather(int64_t count, std::function<int64_t(int64_t)> index_at, float* to) const;
  // A row-major copy of the weight.
  at::Tensor Unpack() const;

  // See WeightRows.
  bool may_round_inputs = false;

 private:
  // Where the panel that begins with this column lies.
  uint32_t* WordsAt(int64_t group, int64_t column) const {
    return words_ + (group * padded_columns_ + column) * column_words_;
  }

  std::vector<int64_t> sizes_;
  Layout layout_;
  Encoding encoding_;
  int64_t columns_;
  int64_t padded_columns_;
  int64_t depth_;
  int64_t column_words_;
  at::Tensor memory_;
  uint32_t* words_;
};

}  // namespace ltn
