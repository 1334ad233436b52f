#include "engine/kernels/attend.h"

#include <ATen/ExpandUtils.h>

#include <algorithm>
#include <array>
#include <limits>

#include "engine/kernels/base/copies.h"
#include "engine/kernels/strided_rows.h"

namespace ltn {
namespace {

constexpr int64_t kQueriesAtOnce = 48;
// With fewer queries, packing the keys and values takes longer than it saves.
constexpr int64_t kMinQueriesToPack = 4;

at::Tensor WithDenseRows(const at::Tensor& tensor, int64_t length) {
  if (!tensor.defined() || (tensor.dim() > 0 && tensor.size(-1) == length && (length == 1 || tensor.stride(-1) == 1)))
    return tensor;
  at::DimVector sizes(std::max<int64_t>(tensor.dim(), 1), -1);
  sizes.back() = length;
  return Contiguous(tensor.expand(sizes));
}

// A ScoreChange, and an Attention with its result, as a task keeps them.
struct RowChange {
  float factor;
  StridedRows<float> terms;
  StridedRows<bool> flags;
  bool flag;
  float filler;
};

struct Heads {
  Heads(const Attention& attention, const at::Tensor& output)
      : query_(attention.query),
        key_(attention.key),
        value_(attention.value),
        output_(output),
        heads_(attention.query.size(1)),
        key_heads_(attention.key.size(1)),
        queries_(attention.query.size(2)),
        keys_(attention.key.size(2)),
        features_(attention.key.size(3)),
        outputs_(attention.value.size(3)),
        is_causal_(attention.is_causal),
        if_masked_(attention.if_masked) {
    for (const ScoreChange& change : attention.changes) {
      changes_.push_back({static_cast<float>(change.factor),
                          change.terms.defined() ? StridedRows<float>(change.terms) : StridedRows<float>(),
                          change.flags.defined() ? StridedRows<bool>(change.flags) : StridedRows<bool>(), change.flag,
                          static_cast<float>(change.filler)});
    }
  }

  StridedRows<float> query_, key_, value_, output_;
  int64_t heads_, key_heads_, queries_, keys_, features_, outputs_;
  bool is_causal_;
  float if_masked_;
  c10::SmallVector<RowChange, 4> changes_;
};

// One thread's scratch memory and loop, reused for each head that the thread computes.
class HeadWork : Heads {
 public:
  explicit HeadWork(const Heads& heads)
      : Heads(heads),
        padded_keys_(RoundUp(keys_, kernels_.lanes)),
        packs_(queries_ >= kMinQueriesToPack),
        packed_floats_(packs_ ? features_ * padded_keys_ + keys_ * RoundUp(outputs_, kernels_.lanes) : 0),
        scratch_(packed_floats_ + std::min(kQueriesAtOnce, queries_) * padded_keys_),
        key_panels_(scratch_.data()),
        scores_(key_panels_ + packed_floats_) {
    // Packing writes all but the lanes that pad the panels.
    if (keys_ % kernels_.lanes != 0 || outputs_ % kernels_.lanes != 0) std::fill_n(key_panels_, packed_floats_, 0);
  }

  void Run(int64_t batch, int64_t head, int64_t first, int64_t count) {
    const int64_t shared_head = head / (heads_ / key_heads_);
    const Rows keys{key_.At(batch, shared_head, 0), keys_, key_.stride(), features_};
    const Rows values{value_.At(batch, shared_head, 0), keys_, value_.stride(), outputs_};
    const Rows queries{query_.At(batch, head, first), count, query_.stride(), features_};
    const int64_t seen = is_causal_ ? std::min(keys_, first + count) : keys_;
    if (!packs_) {
      for (int64_t row = 0; row < count; ++row) {
        const int64_t hidden = LeadingHiddenKeys(batch, head, first + row);
        const auto rest = [&](const Rows& all) {
          return Rows{all.data + hidden * all.stride, keys_ - hidden, all.stride, all.run_length};
        };
        std::fill(scores_, scores_ + hidden, 0);
        kernels_.dot_rows(queries.data + row * queries.stride, rest(keys), scores_ + hidden);
        Weigh(scores_, keys_, batch, head, first + row);
        kernels_.weigh_rows(scores_ + hidden, rest(values), output_.At(batch, head, first + row));
      }
      return;
    }
    Pack(keys, values, batch * key_heads_ + shared_head);
    const int64_t width = kernels_.panel_width;
    for (int64_t panel = 0; panel * width < seen; ++panel)
      kernels_.multiply({queries, key_panels_, keys_, {scores_, padded_keys_}}, panel, 0, count);
    for (int64_t row = 0; row < count; ++row) Weigh(scores_ + row * padded_keys_, seen, batch, head, first + row);
    for (int64_t column = 0; column < outputs_; column += width) {
      const Destination to{output_.At(batch, head, first) + column, output_.stride()};
      kernels_.multiply(
          {{scores_, count, padded_keys_, seen}, ValuePanel(column), std::min(width, outputs_ - column), to}, 0, 0,
          count);
    }
  }

 private:
  float* ValuePanel(int64_t column) const { return key_panels_ + features_ * padded_keys_ + column * keys_; }

  void Pack(const Rows& keys, const Rows& values, int64_t head) {
    if (std::exchange(packed_head_, head) == head) return;
    const int64_t width = kernels_.panel_width;
    for (int64_t first = 0; first < keys_; first += width) {
      kernels_.transpose(keys.data + first * keys.stride, keys.stride, std::min(width, keys_ - first), features_,
                         key_panels_ + first * features_, std::min(width, padded_keys_ - first));
    }
    for (int64_t column = 0; column < outputs_; column += width) {
      const int64_t columns = std::min(width, outputs_ - column);
      kernels_.copy({values.data + column, values.stride, 1}, keys_, columns, ValuePanel(column),
                    RoundUp(columns, kernels_.lanes));
    }
  }

  // The number of masked keys at the start of a row, such as left padding or those outside a window. Their weights
  // are zero, so the keys and values need not be read.
  int64_t LeadingHiddenKeys(int64_t batch, int64_t head, int64_t query) const {
    if (changes_.empty() || changes_.back().filler != -std::numeric_limits<float>::infinity()) return 0;
    const bool* flags = changes_.back().flags.At(batch, head, query);
    return flags == nullptr ? 0 : std::find(flags, flags + keys_ - 1, !changes_.back().flag) - flags;
  }

  // Applies the score changes and softmax to one query's scores, in place.
  void Weigh(float* scores, int64_t length, int64_t batch, int64_t head, int64_t query) const {
    const int64_t visible = is_causal_ ? std::min(length, query + 1) : length;
    for (const RowChange& change : changes_) {
      const float* terms = change.terms.At(batch, head, query);
      const bool* flags = change.flags.At(batch, head, query);
      if (terms != nullptr || change.factor != 1) kernels_.scale_and_add(scores, visible, change.factor, terms);
      if (flags != nullptr) kernels_.fill_where(scores, visible, flags, change.flag, change.filler);
    }
    kernels_.softmax(scores, visible, if_masked_, scores);
    std::fill(scores + visible, scores + length, 0);
  }

  const VectorKernels& kernels_ = *ChosenKernels();
  const int64_t padded_keys_;
  const bool packs_;
  const int64_t packed_floats_;
  const Scratch scratch_;
  float* const key_panels_;
  float* const scores_;
  int64_t packed_head_ = -1;
};

}  // namespace

bool IsWellFormed(const Attention& attention) {
  const auto& [query, key, value, changes, is_causal, if_masked] = attention;
  const auto is_like_query = [&](const at::Tensor& each) {
    return each.layout() == at::kStrided && !each.is_nested() && each.dim() == 4 && each.numel() > 0 &&
           each.dtype() == attention.query.dtype() && each.device() == attention.query.device() &&
           each.size(0) == attention.query.size(0);
  };
  if (!is_like_query(query) || !is_like_query(key) || !is_like_query(value) || !query.is_floating_point()) return false;
  if (key.size(3) != query.size(3) || key.size(2) != value.size(2) || key.size(1) != value.size(1) ||
      query.size(1) % key.size(1) != 0)
    return false;
  const std::array scores{query.size(0), query.size(1), query.size(2), key.size(2)};
  const auto covers_scores = [&](const at::Tensor& mask) {
    return mask.layout() == at::kStrided && !mask.is_nested() && mask.device() == attention.query.device() &&
           at::is_expandable_to(mask.sizes(), scores);
  };
  return std::ranges::all_of(changes, [&](const ScoreChange& each) {
    return (!each.terms.defined() || (covers_scores(each.terms) && each.terms.is_floating_point())) &&
           (!each.flags.defined() || (covers_scores(each.flags) && each.flags.scalar_type() == at::kBool));
  });
}

at::Tensor AttendOnCpu(Attention attention, bool tokens_first) {
  // An expanded tensor can have any size. This limit keeps the sizes and work estimates below from overflowing.
  const double width = 1.0 * attention.key.size(3) + attention.value.size(3) + 2 * kQueriesAtOnce;
  TORCH_CHECK_WITH(OutOfMemoryError, width * attention.key.size(2) < 0x1p48, "Attention over ", attention.key.size(2),
                   " keys does not fit in memory.");
  for (at::Tensor* each : {&attention.query, &attention.key, &attention.value})
    *each = WithDenseRows(*each, each->size(3));
  const int64_t batches = attention.query.size(0), heads = attention.query.size(1), queries = attention.query.size(2);
  const int64_t keys = attention.key.size(2), outputs = attention.value.size(3);
  for (ScoreChange& change : attention.changes) {
    for (at::Tensor* mask : {&change.terms, &change.flags}) *mask = WithDenseRows(*mask, keys);
  }
  const at::Tensor output = tokens_first ? NewFloats({batches, queries, heads, outputs}).transpose(1, 2)
                                         : NewFloats({batches, heads, queries, outputs});
  const int64_t blocks = CeilDivide(queries, kQueriesAtOnce);
  const int64_t work =
      (queries / blocks + kWorkOfNumber) * keys * (attention.key.size(3) + outputs + 4 * kWorkOfNumber);
  Launch(batches * heads * blocks, work, [=, all = Heads(attention, output)](int64_t first, int64_t end) {
    HeadWork head_work(all);
    for (int64_t index = first; index < end; ++index) {
      const int64_t start = queries * (index % blocks) / blocks;
      head_work.Run(index / blocks / heads, index / blocks % heads, start,
                    queries * (index % blocks + 1) / blocks - start);
    }
  });
  return output;
}

}  // namespace ltn
