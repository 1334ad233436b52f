#include "engine/kernels/recurrent.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "engine/kernels/gemm/multiply.h"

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
    const at::Tensor scratch = NewFloats({steps + 1, rows, gates});
    float* from_hidden = scratch.mutable_data_ptr<float>();
    float* from_inputs = from_hidden + rows * gates;
    float* hidden = state[0].mutable_data_ptr<float>() + index * rows * units_;
    float* memory = state.back().mutable_data_ptr<float>() + index * rows * units_;
    float* output = outputs.mutable_data_ptr<float>() + direction * units_;
    Multiply(DenseRows(FloatsOf(inputs), steps * rows, inputs.size(2)), *cell.from_input,
             {from_inputs, gates, nullptr, FloatsOf(cell.input_bias)});
    for (int64_t turn = 0; turn < steps; ++turn) {
      const int64_t first_row = (direction == 0 ? turn : steps - 1 - turn) * rows;
      Multiply(DenseRows(hidden, rows, units_), *cell.from_hidden,
               {from_hidden, gates, nullptr, FloatsOf(cell.hidden_bias)});
      ForEachShared(rows, gates * 2 * kWorkOfNumber, [&](int64_t row) {
        const float *of_input = from_inputs + (first_row + row) * gates, *of_hidden = from_hidden + row * gates;
        float* own = hidden + row * units_;
        d_.is_lstm ? ChosenKernels()->lstm_cell(of_input, of_hidden, units_, own, memory + row * units_)
                   : ChosenKernels()->gru_cell(of_input, of_hidden, units_, own);
        std::copy_n(own, units_, output + (first_row + row) * directions() * units_);
      });
    }
  }

  void RunByLibTorch(const at::Tensor& input, const std::vector<at::Tensor>& state, torch::jit::Stack& stack) const {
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
