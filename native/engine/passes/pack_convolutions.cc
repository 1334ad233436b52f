#include <algorithm>
#include <memory>
#include <unordered_set>
#include <utility>
#include <vector>

#include "engine/ir/layouts.h"
#include "engine/kernels/convolution.h"
#include "engine/kernels/volume_convolution.h"
#include "engine/passes/matching/chain.h"
#include "engine/passes/matching/convolutions.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

using Definition = PackedConvolution::Definition;

// The Winograd budget is this much plus a quarter of the convolutions' weights. LibTorch alone takes four times this.
constexpr int64_t kFreeWinogradBytes = 32 << 20;
// Keeps products of sizes, strides, paddings and dilations far from overflow.
constexpr int64_t kMaxWindowNumber = 1 << 20;

// The axes that the operator's own lists describe.
std::vector<WindowAxis*> AxesOf(Definition& d) {
  if (d.depth) return {&*d.depth, &d.window.down, &d.window.across};
  return d.is_1d ? std::vector{&d.window.across} : std::vector{&d.window.down, &d.window.across};
}

// Reads the argument `name` into one field of each axis of the window.
bool ReadWindowField(const Node* node, const char* name, int64_t least, Definition& d, int64_t WindowAxis::* part) {
  const auto constant = torch::jit::toIValue(InputNamed(node, name));
  const std::vector<int64_t> numbers =
      constant && constant->isIntList() ? constant->toIntVector() : std::vector<int64_t>();
  const std::vector<WindowAxis*> axes = AxesOf(d);
  const auto is_allowed = [&](int64_t number) { return number >= least && number <= kMaxWindowNumber; };
  if ((numbers.size() != 1 && numbers.size() != axes.size()) || !std::ranges::all_of(numbers, is_allowed)) return false;
  for (size_t index = 0; index < axes.size(); ++index) axes[index]->*part = numbers[index % numbers.size()];
  return true;
}

// Reads the padding once the rest of the window is known. PyTorch puts the odd pixel of "same" padding at the end.
bool ReadPadding(const Node* node, Definition& d) {
  const auto mode = torch::jit::toIValue(InputNamed(node, "padding"));
  const bool is_same = mode == c10::IValue("same");
  if (!is_same && mode != c10::IValue("valid") && !ReadWindowField(node, "padding", 0, d, &WindowAxis::padding))
    return false;
  if (d.is_transposed && !ReadWindowField(node, "output_padding", 0, d, &WindowAxis::padding_after)) return false;
  for (WindowAxis* axis : AxesOf(d)) {
    const int64_t reach = axis->dilation * (axis->size - 1), more = axis->padding_after;
    if ((is_same && axis->stride > 1) || more >= std::max(axis->stride, axis->dilation)) return false;
    if (is_same) axis->padding = reach / 2;
    axis->padding_after = is_same ? reach - axis->padding : axis->padding - more;
    if (d.depth && axis->padding != axis->padding_after) return false;
  }
  return true;
}

bool ReadConvolution(const Node* node, Definition& d) {
  if (node->maybeSchema() == nullptr || InputNamed(node, "out") != nullptr) return false;
  const Value* transposed = InputNamed(node, "transposed");
  d.is_transposed =
      transposed != nullptr ? IsConstant(transposed, true) : InputNamed(node, "output_padding") != nullptr;
  if (d.is_transposed ? d.keeps_strides : !IsPlainConvolution(node)) return false;
  const at::Tensor weight = ConstantTensor(node->input(1)).value_or(at::Tensor());
  d.groups = torch::jit::constant_as<int64_t>(InputNamed(node, "groups")).value_or(0);
  std::optional<at::Tensor> bias;
  if (!HasFloats(weight) || d.groups < 1 || !ReadOptionalTensor(node->input(2), bias)) return false;
  d.is_1d = weight.dim() == 3;
  const int64_t named_rank = Is(node, {"conv1d", "conv_transpose1d"})   ? 3
                             : Is(node, {"conv2d", "conv_transpose2d"}) ? 4
                             : Is(node, {"conv3d"})                     ? 5
                                                                        : std::clamp<int64_t>(weight.dim(), 3, 5);
  if (weight.dim() != named_rank || weight.size(0) % d.groups != 0) return false;
  if (weight.dim() == 5) {
    if (d.is_transposed || d.keeps_strides || !weight.is_contiguous()) return false;
    d.depth = WindowAxis{weight.size(2), 1, 0, 1};
  }
  d.weight = d.is_1d ? weight.unsqueeze(2) : d.depth ? weight.flatten(1, 2) : weight;
  if (bias && (!IsPlainFloat(*bias) || bias->sizes() != at::IntArrayRef{d.outputs()})) return false;
  if (bias) d.bias = bias->contiguous();
  d.window = {{d.weight.size(2), 1, 0, 1}, {d.weight.size(3), 1, 0, 1}};
  return ReadWindowField(node, "stride", 1, d, &WindowAxis::stride) &&
         ReadWindowField(node, "dilation", 1, d, &WindowAxis::dilation) && ReadPadding(node, d);
}

// If the input is padded with zeros for this convolution alone, makes that part of its window. Returns the new input.
Value* TakeExplicitPadding(Node* node, Definition& d) {
  Value* input = node->input(0);
  Node* pad = input->node();
  if (d.is_transposed || d.keeps_strides || d.depth || !pad->kind().is_aten() || !Is(pad, {"pad", "constant_pad_nd"}) ||
      SoleUser(input) != node || InputNamed(pad, "out") != nullptr || !HasNoWritesBetween(pad, node))
    return input;
  const Value *mode = InputNamed(pad, "mode"), *value = InputNamed(pad, "value");
  const auto constant = torch::jit::toIValue(pad->input(1));
  if (!constant || (mode && torch::jit::toIValue(mode) != c10::IValue("constant")) ||
      !(IsNone(value) || ConstantNumber(value) == 0))
    return input;
  std::vector<int64_t> widths = constant->toIntVector();
  const auto is_allowed = [](int64_t width) { return width >= 0 && width <= kMaxWindowNumber; };
  if (widths.size() % 2 != 0 || widths.size() > (d.is_1d ? 2 : 4) || !std::ranges::all_of(widths, is_allowed))
    return input;
  widths.resize(4);
  d.window.across.padding += widths[0], d.window.across.padding_after += widths[1];
  d.window.down.padding += widths[2], d.window.down.padding_after += widths[3];
  return pad->input(0);
}

std::unique_ptr<Layer> PlanarConvolution(Definition definition, std::unique_ptr<ConvolutionMethod> method,
                                         Epilogue epilogue) {
  return std::make_unique<PackedConvolution>(std::move(definition), std::move(method), std::move(epilogue));
}

// LibTorch's own convolution picks a different kernel for channels-last input, which can crash on wide padding.
void KeepInputsRowMajor(Graph& graph, const Node* first_layer, const std::unordered_set<const Value*>& observed) {
  const auto is_observed = [&](const Value* value) { return observed.contains(value); };
  for (Node* node : AllNodes(graph)) {
    const bool convolves = node->kind().is_aten() && InputNamed(node, "dilation") && InputNamed(node, "weight");
    const bool is_upstream = node->owningBlock() == graph.block() && node->isBefore(first_layer);
    if (!convolves || is_upstream || std::ranges::any_of(node->outputs(), is_observed)) continue;
    const torch::jit::WithInsertPoint here(node);
    Value* copy = graph.insert(aten::clone, {node->input(0)}, {{"memory_format", at::MemoryFormat::Contiguous}});
    copy->node()->copyMetadata(node);
    node->replaceInput(0, copy);
  }
}

}  // namespace

int PackConvolutions(Graph& graph, const PassContext& context) {
  const std::vector<Node*> convolutions = NodesOf(graph, {"conv1d", "conv2d", "conv3d", "convolution", "_convolution",
                                                          "_convolution_mode", "conv_transpose1d", "conv_transpose2d"});
  if (convolutions.empty()) return 0;
  auto observed = FindObservedLayouts(graph, context.tree);
  const auto budget = std::make_shared<std::atomic<int64_t>>(kFreeWinogradBytes);
  const Node* first_channels_last = nullptr;
  int changes = 0;
  for (Node* node : convolutions) {
    Definition definition;
    definition.keeps_strides = observed.contains(node->output());
    if (!ReadConvolution(node, definition)) continue;
    Value* input = TakeExplicitPadding(node, definition);
    auto method = PackedConvolution::MethodFor(definition, budget);
    if (!method) continue;
    context.originals.Release(definition.weight);
    *budget += definition.weight.nbytes() / 4;
    RedirectRankQueries(node);
    Chain chain(node);
    chain.epilogue.bias = definition.bias;
    const bool keeps_strides = definition.keeps_strides;
    // If the strides are observed, fuse nothing more: each following operator has its own rule for its result's layout.
    const int64_t axes = AxesOf(definition).size();
    if (!keeps_strides) chain.TakeEpilogue({definition.outputs(), axes, axes + 2});
    const auto make = definition.depth ? VolumeConvolution : PlanarConvolution;
    Node* layer = chain.ReplaceBy("convolution", input, make(std::move(definition), std::move(method), chain.epilogue));
    if (keeps_strides) observed.insert(layer->output());
    if (!keeps_strides && (first_channels_last == nullptr || layer->isBefore(first_channels_last)))
      first_channels_last = layer;
    ++changes;
  }
  if (first_channels_last == nullptr) return changes;
  KeepInputsRowMajor(graph, first_channels_last, observed);
  ReplaceViews(graph, first_channels_last, observed);
  return changes;
}

}  // namespace ltn
