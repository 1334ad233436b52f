#include "engine/kernels/recurrent.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "engine/kernels/gemm/multiply.h"
#include "engine/kernels/gemm/packed_weight.h"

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
      const auto run = [&](int64_t direction) { RunCell(layer * directions() + direction, inputs, state, steps); };
      // A thread for each direction never waits, which is better than two threads that meet after each step.
      const int64_t step_work = inputs.size(1) * cells_[0].from_hidden->columns() * units_;
      if (d_.is_bidirectional && ThreadsFor(units_, step_work / units_) <= 2) {
        ParallelForEach(2, step_work * inputs.size(0), run);
      } else {
        for (int64_t direction = 0; direction < directions(); ++direction) run(direction);
      }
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

  // One product covers the inputs of all time steps, which leaves only the hidden state's product for each step.
  void RunCell(int64_t index, const at::Tensor& inputs, const std::vector<at::Tensor>& state,
               const at::Tensor& outputs) const {
    const Cell& cell = cells_[index];
    const int64_t steps = inputs.size(0), rows = inputs.size(1), gates = cell.from_input->columns(),
                  direction = index % directions();
    const at::Tensor scratch = NewFloats({steps + 2, rows, gates});
    float* from_inputs = scratch.mutable_data_ptr<float>() + 2 * rows * gates;
    Multiply(DenseRows(FloatsOf(inputs), steps * rows, inputs.size(2)), *cell.from_input,
             {from_inputs, gates, nullptr, FloatsOf(cell.input_bias)});
    const Sweep sweep{cell,
                      steps,
                      rows,
                      direction == 1,
                      from_inputs,
                      scratch.mutable_data_ptr<float>(),
                      state[0].mutable_data_ptr<float>() + index * rows * units_,
                      state.back().mutable_data_ptr<float>() + index * rows * units_,
                      outputs.mutable_data_ptr<float>() + direction * units_};
    if (!RunInOneRegion(sweep)) RunStepByStep(sweep);
  }

  // The buffers for running one direction of one layer over all time steps.
  struct Sweep {
    const Cell& cell;
    int64_t steps;
    int64_t rows;
    bool is_backwards;
    const float* from_inputs;
    // Scratch space for the hidden-state gates of two steps.
    float* from_hidden;
    float* hidden;
    float* memory;
    // Null if another thread writes the output.
    float* output;
  };

  void UpdateRow(const Sweep& sweep, int64_t step, int64_t row, const float* from_hidden) const {
    const int64_t gates = sweep.cell.from_hidden->columns();
    const int64_t position = (sweep.is_backwards ? sweep.steps - 1 - step : step) * sweep.rows + row;
    const float *of_input = sweep.from_inputs + position * gates, *of_hidden = from_hidden + row * gates;
    float* own = sweep.hidden + row * units_;
    d_.is_lstm ? ChosenKernels()->lstm_cell(of_input, of_hidden, units_, own, sweep.memory + row * units_)
               : ChosenKernels()->gru_cell(of_input, of_hidden, units_, own);
    if (sweep.output != nullptr) std::copy_n(own, units_, sweep.output + position * directions() * units_);
  }

  void RunStepByStep(const Sweep& sweep) const {
    const int64_t gates = sweep.cell.from_hidden->columns();
    for (int64_t step = 0; step < sweep.steps; ++step) {
      Multiply(DenseRows(sweep.hidden, sweep.rows, units_), *sweep.cell.from_hidden,
               {sweep.from_hidden, gates, nullptr, FloatsOf(sweep.cell.hidden_bias)});
      ParallelForEach(sweep.rows, gates * 2 * kWorkOfNumber,
                      [&](int64_t row) { UpdateRow(sweep, step, row, sweep.from_hidden); });
    }
  }

  // With few rows, a parallel region for each step costs as much as the step. This version uses one region, with one
  // barrier per step: each thread multiplies by its own panels, then updates its own copy of the whole state. Returns
  // false, having done nothing, if that would not be faster.
  bool RunInOneRegion([[maybe_unused]] const Sweep& sweep) const {
#ifdef _OPENMP
    constexpr int64_t kMaxRows = 4;
    constexpr int64_t kMinWeightsForEachThread = 32 * 1024;
    const Panels& panels = *sweep.cell.from_hidden;
    const int64_t gates = panels.columns(), size = sweep.rows * units_;
    const int threads = std::min<int64_t>(at::get_num_threads(), gates * units_ / kMinWeightsForEachThread);
    if (threads < 2 || sweep.rows > kMaxRows || sweep.steps < 2 || at::in_parallel_region()) return false;
    const int64_t step_of_panels = sweep.rows == 1 ? ChosenKernels()->panels_of_row : 1;
    const at::Tensor copies = NewFloats({threads, 2, size});
    float* spare = copies.mutable_data_ptr<float>();
#pragma omp parallel num_threads(threads)
    {
      Sweep own = sweep;
      if (const int thread = omp_get_thread_num(); thread > 0) {
        own.hidden = spare + 2 * thread * size, own.memory = own.hidden + size, own.output = nullptr;
        std::copy_n(sweep.hidden, size, own.hidden);
        std::copy_n(sweep.memory, size, own.memory);
      }
      for (int64_t step = 0; step < sweep.steps; ++step) {
        // Alternate between two buffers: a fast thread may start the next step while a slow one reads this step's
        // gates.
        float* from_hidden = sweep.from_hidden + step % 2 * sweep.rows * gates;
        const Destination to{from_hidden, gates, nullptr, FloatsOf(sweep.cell.hidden_bias)};
        const Product product = panels.Times(DenseRows(own.hidden, sweep.rows, units_), to);
#pragma omp for schedule(static)
        for (int64_t panel = 0; panel < panels.count(); panel += step_of_panels) {
          sweep.rows == 1
              ? ChosenKernels()->multiply_row(product, panel, std::min(panel + step_of_panels, panels.count()))
              : ChosenKernels()->multiply(product, panel, 0, sweep.rows);
        }
        for (int64_t row = 0; row < sweep.rows; ++row) UpdateRow(own, step, row, from_hidden);
      }
    }
    return true;
#else
    return false;
#endif
  }

  void RunByLibTorch(const at::Tensor& input, const std::vector<at::Tensor>& state, torch::jit::Stack& stack) const {
    // A trace omits the module's shape checks, and oneDNN's LSTM would read past the end of its weights or its state.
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

  // The weights are cleared here, because `cells_` holds them.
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
