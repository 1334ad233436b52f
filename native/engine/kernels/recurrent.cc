#include "engine/kernels/recurrent.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "engine/kernels/gemm/multiply.h"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace ltn {
namespace {

class Recurrent : public Kernel {
 public:
  explicit Recurrent(RecurrentDefinition definition) : d_(std::move(definition)), units_(d_.weights[1].size(1)) {
    const std::vector<at::Tensor> weights = std::exchange(d_.weights, {});
    for (size_t first = 0; first < weights.size(); first += d_.has_biases ? 4 : 2) {
      const auto bias = [&](size_t index) {
        return d_.has_biases ? weights[first + index].contiguous() : at::Tensor();
      };
      cells_.push_back({PackedWeight::Of(weights[first]), PackedWeight::Of(weights[first + 1]), bias(2), bias(3)});
    }
  }

  Independence IndependentParts() const override {
    if (d_.is_cell) return {Independence::kSequences, true, 2, 0, 0};
    return {Independence::kSequences, true, 3, d_.is_batch_first ? 0 : 1, 1};
  }

  void Run(torch::jit::Stack& stack, size_t) override {
    const c10::IValue given = torch::jit::pop(stack);
    const at::Tensor input = torch::jit::pop(stack).toTensor();
    std::vector<at::Tensor> state = d_.is_lstm ? given.toTensorVector() : std::vector{given.toTensor()};
    if (!Fits(input, state)) return RunByLibTorch(input, state, stack);
    for (at::Tensor& each : state) each = each.clone(at::MemoryFormat::Contiguous);
    at::Tensor steps = d_.is_cell ? input.unsqueeze(0) : d_.is_batch_first ? input.transpose(0, 1) : input;
    for (int64_t layer = 0; layer < d_.layers; ++layer) {
      const at::Tensor inputs = steps.contiguous();
      steps = NewFloats({inputs.size(0), inputs.size(1), directions() * units_});
      for (int64_t direction = 0; direction < directions(); ++direction)
        RunCell(layer * directions() + direction, inputs, state, steps);
    }
    if (!d_.is_cell) stack.emplace_back(d_.is_batch_first ? steps.transpose(0, 1) : steps);
    for (at::Tensor& each : state) stack.emplace_back(std::move(each));
  }

 private:
  struct Cell {
    std::shared_ptr<const PackedWeight> from_input;
    std::shared_ptr<const PackedWeight> from_hidden;
    at::Tensor input_bias;
    at::Tensor hidden_bias;
  };

  int64_t directions() const { return d_.is_bidirectional ? 2 : 1; }

  bool Fits(const at::Tensor& input, const std::vector<at::Tensor>& state) const {
    if (!IsPlainFloat(input) || input.dim() != (d_.is_cell ? 2 : 3) || input.numel() == 0 ||
        input.size(-1) != cells_[0].from_input->depth())
      return false;
    const at::DimVector sizes{d_.layers * directions(), input.size(d_.is_cell || d_.is_batch_first ? 0 : 1), units_};
    const auto fits = [&](const at::Tensor& each) {
      return IsPlainFloat(each) && each.sizes() == at::IntArrayRef(sizes).slice(d_.is_cell);
    };
    return state.size() == (d_.is_lstm ? 2 : 1) && std::ranges::all_of(state, fits);
  }

  // The inputs of all the steps are one product. What is left for each step is that of the hidden state.
  void RunCell(int64_t index, const at::Tensor& inputs, const std::vector<at::Tensor>& state,
               const at::Tensor& outputs) const {
    const Cell& cell = cells_[index];
    const int64_t steps = inputs.size(0), rows = inputs.size(1), gates = cell.from_input->columns(),
                  direction = index % directions();
    const at::Tensor scratch = NewFloats({steps + 2, rows, gates});
    float* from_inputs = scratch.mutable_data_ptr<float>() + 2 * rows * gates;
    Multiply(DenseRows(FloatsOf(inputs), steps * rows, inputs.size(2)), *cell.from_input,
             {from_inputs, gates, nullptr, FloatsOf(cell.input_bias)});
    const Walk walk{cell,
                    steps,
                    rows,
                    direction == 1,
                    from_inputs,
                    scratch.mutable_data_ptr<float>(),
                    state[0].mutable_data_ptr<float>() + index * rows * units_,
                    state.back().mutable_data_ptr<float>() + index * rows * units_,
                    outputs.mutable_data_ptr<float>() + direction * units_};
    if (!WalkAsTeam(walk)) WalkStepByStep(walk);
  }

  // One direction of one layer, through all the steps.
  struct Walk {
    const Cell& cell;
    int64_t steps;
    int64_t rows;
    bool is_backwards;
    const float* from_inputs;
    // Room for the gates of two steps.
    float* from_hidden;
    float* hidden;
    float* memory;
    // Null where another thread writes it.
    float* output;
  };

  void UpdateRow(const Walk& walk, int64_t turn, int64_t row, const float* from_hidden) const {
    const int64_t gates = walk.cell.from_hidden->columns();
    const int64_t place = (walk.is_backwards ? walk.steps - 1 - turn : turn) * walk.rows + row;
    const float *of_input = walk.from_inputs + place * gates, *of_hidden = from_hidden + row * gates;
    float* own = walk.hidden + row * units_;
    d_.is_lstm ? ChosenKernels()->lstm_cell(of_input, of_hidden, units_, own, walk.memory + row * units_)
               : ChosenKernels()->gru_cell(of_input, of_hidden, units_, own);
    if (walk.output != nullptr) std::copy_n(own, units_, walk.output + place * directions() * units_);
  }

  void WalkStepByStep(const Walk& walk) const {
    const int64_t gates = walk.cell.from_hidden->columns();
    for (int64_t turn = 0; turn < walk.steps; ++turn) {
      Multiply(DenseRows(walk.hidden, walk.rows, units_), *walk.cell.from_hidden,
               {walk.from_hidden, gates, nullptr, FloatsOf(walk.cell.hidden_bias)});
      ForEachShared(walk.rows, gates * 2 * kWorkOfNumber,
                    [&](int64_t row) { UpdateRow(walk, turn, row, walk.from_hidden); });
    }
  }

  // With few rows, starting and joining threads takes as long as a step does. Here they meet once in each step: each
  // multiplies by its own panels, and then updates a copy of the whole state for itself. False where it would not pay.
  bool WalkAsTeam([[maybe_unused]] const Walk& walk) const {
#ifdef _OPENMP
    constexpr int64_t kMaxRows = 4;
    constexpr int64_t kMinWeightsForEachThread = 32 * 1024;
    const Panels& panels = *walk.cell.from_hidden;
    const int64_t gates = panels.columns(), size = walk.rows * units_;
    const int threads = std::min<int64_t>(at::get_num_threads(), gates * units_ / kMinWeightsForEachThread);
    if (threads < 2 || walk.rows > kMaxRows || walk.steps < 2 || at::in_parallel_region()) return false;
    const at::Tensor copies = NewFloats({threads, 2, size});
    float* spare = copies.mutable_data_ptr<float>();
#pragma omp parallel num_threads(threads)
    {
      Walk own = walk;
      if (const int thread = omp_get_thread_num(); thread > 0) {
        own.hidden = spare + 2 * thread * size, own.memory = own.hidden + size, own.output = nullptr;
        std::copy_n(walk.hidden, size, own.hidden);
        std::copy_n(walk.memory, size, own.memory);
      }
      for (int64_t turn = 0; turn < walk.steps; ++turn) {
        // A quick thread may begin the next step while a slow one still reads this step's gates.
        float* from_hidden = walk.from_hidden + turn % 2 * walk.rows * gates;
        const Product product{DenseRows(own.hidden, walk.rows, units_), panels.data(), gates, {
                                from_hidden,
                                gates,
                                nullptr,
                                FloatsOf(walk.cell.hidden_bias)
                              }};
#pragma omp for schedule(static)
        for (int64_t panel = 0; panel < panels.count(); ++panel)
          ChosenKernels()->multiply(product, panel, 0, walk.rows);
        for (int64_t row = 0; row < walk.rows; ++row) UpdateRow(own, turn, row, from_hidden);
      }
    }
    return true;
#else
    return false;
#endif
  }

  void RunByLibTorch(const at::Tensor& input, const std::vector<at::Tensor>& state, torch::jit::Stack& stack) const {
    // A trace drops the module's own checks, and oneDNN's LSTM would read past the ends of its weights or its state.
    if (!d_.is_cell && input.dim() == 3) {
      const int64_t width = cells_[0].from_input->depth();
      TORCH_CHECK(input.size(2) == width, "input.size(-1) must be equal to input_size. Expected ", width, ", got ",
                  input.size(2));
      const at::DimVector sizes{d_.layers * directions(), input.size(d_.is_batch_first ? 0 : 1), units_};
      for (const at::Tensor& each : state)
        TORCH_CHECK(each.sizes() == at::IntArrayRef(sizes), "Expected hidden size ", at::IntArrayRef(sizes), ", got ",
                    each.sizes());
    }
    std::vector<at::Tensor> w;
    for (const Cell& cell : cells_) {
      w.insert(w.end(), {cell.from_input->Unpack(), cell.from_hidden->Unpack()});
      if (d_.has_biases || d_.is_cell) w.insert(w.end(), {cell.input_bias, cell.hidden_bias});
    }
    const auto push = [&](const auto& results) {
      std::apply([&](const auto&... each) { torch::jit::push(stack, each...); }, results);
    };
    if (d_.is_cell && d_.is_lstm) return push(at::lstm_cell(input, state, w[0], w[1], w[2], w[3]));
    if (d_.is_cell) return push(std::tuple(at::gru_cell(input, state[0], w[0], w[1], w[2], w[3])));
    if (d_.is_lstm)
      return push(
          at::lstm(input, state, w, d_.has_biases, d_.layers, 0, false, d_.is_bidirectional, d_.is_batch_first));
    push(at::gru(input, state[0], w, d_.has_biases, d_.layers, 0, false, d_.is_bidirectional, d_.is_batch_first));
  }

  // Without its weights.
  RecurrentDefinition d_;
  const int64_t units_;
  std::vector<Cell> cells_;
};

}  // namespace

std::unique_ptr<Kernel> PackRecurrent(RecurrentDefinition d) {
  const int64_t of_each = d.has_biases ? 4 : 2, directions = d.is_bidirectional ? 2 : 1, count = d.weights.size();
  if (d.layers < 1 || d.layers > count || count != d.layers * directions * of_each ||
      !std::ranges::all_of(d.weights, IsPlainFloat))
    return nullptr;
  if (d.weights[0].dim() != 2 || d.weights[1].dim() != 2) return nullptr;
  const int64_t units = d.weights[1].size(1), gates = (d.is_lstm ? 4 : 3) * units;
  for (int64_t index = 0; index < count; ++index) {
    const int64_t inputs = index < directions * of_each ? d.weights[0].size(1) : directions * units;
    const std::vector<std::vector<int64_t>> sizes{{gates, inputs}, {gates, units}, {gates}, {gates}};
    if (d.weights[index].sizes() != at::IntArrayRef(sizes[index % of_each])) return nullptr;
    if (index % of_each < 2 && !Panels::AreWorthMaking(d.weights[index])) return nullptr;
  }
  return std::make_unique<Recurrent>(std::move(d));
}

}  // namespace ltn
