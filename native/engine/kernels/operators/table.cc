#include "engine/kernels/operators/table.h"

#include <string>
#include <unordered_map>
#include <utility>

#include "engine/kernels/operators/operators.h"

namespace ltn {
namespace {

own::Operator VersionOf(const Node* node) {
  static const auto* versions = new std::unordered_map<std::string, own::Operator>{
      {"cat", own::Cat},
      {"concat", own::Cat},
      {"stack", own::Stack},
      {"contiguous", own::Contiguous},
      {"clone", own::Clone},
      {"reshape", own::Reshape},
      {"flatten.using_ints", own::Flatten},
      {"roll", own::Roll},
      {"flip", own::Flip},
      {"repeat", own::Repeat},
      {"pixel_shuffle", own::PixelShuffle},
      {"pad", own::Pad},
      {"constant_pad_nd", own::ConstantPad},
      {"reflection_pad1d", own::ReflectionPad},
      {"reflection_pad2d", own::ReflectionPad},
      {"replication_pad1d", own::ReplicationPad},
      {"replication_pad2d", own::ReplicationPad},
      {"max_pool1d", own::MaxPool<1>},
      {"max_pool2d", own::MaxPool<2>},
      {"avg_pool1d", own::AveragePool<1>},
      {"avg_pool2d", own::AveragePool<2>},
      {"adaptive_avg_pool1d", own::AdaptiveAveragePool<1>},
      {"adaptive_avg_pool2d", own::AdaptiveAveragePool<2>},
      {"_adaptive_avg_pool2d", own::AdaptiveAveragePool<2>},
      {"upsample_nearest1d", own::ResizeNearest<1>},
      {"upsample_nearest1d.vec", own::ResizeNearest<1>},
      {"upsample_nearest2d", own::ResizeNearest<2>},
      {"upsample_nearest2d.vec", own::ResizeNearest<2>},
      {"upsample_linear1d", own::ResizeLinear<1>},
      {"upsample_linear1d.vec", own::ResizeLinear<1>},
      {"upsample_bilinear2d", own::ResizeLinear<2>},
      {"upsample_bilinear2d.vec", own::ResizeLinear<2>},
      {"sum.dim_IntList", own::Sum},
      {"mean.dim", own::Mean},
      {"amax", own::Largest},
      {"softmax.int", own::Softmax},
      {"group_norm", own::GroupNorm},
      {"instance_norm", own::InstanceNorm},
      {"matmul", own::Matmul},
      {"bmm", own::Bmm},
      {"glu", own::Glu},
      {"embedding", own::Embedding},
      {"index_select", own::IndexSelect},
  };
  const c10::FunctionSchema* schema = node->kind().is_aten() ? node->maybeSchema() : nullptr;
  if (schema == nullptr) return nullptr;
  const std::string& overload = schema->overload_name();
  const auto found = versions->find(node->kind().toUnqualString() + (overload.empty() ? "" : "." + overload));
  return found == versions->end() ? nullptr : found->second;
}

c10::Symbol Mark() { return c10::Symbol::attr("own"); }

class OwnVersion : public Kernel {
 public:
  explicit OwnVersion(const Node* node) : own_(VersionOf(node)), original_(node->getOperation()) {}

  Independence IndependentParts() const override { TORCH_INTERNAL_ASSERT(false, "Batching uses the operator's rule."); }
  bool LaunchesAllWork() const override { return true; }

  void Run(torch::jit::Stack& stack, size_t inputs) override {
    at::Tensor result = own_(torch::jit::last(stack, inputs));
    if (!result.defined()) return original_(stack);
    torch::jit::drop(stack, inputs);
    stack.emplace_back(std::move(result));
  }

 private:
  const own::Operator own_;
  torch::jit::Operation original_;
};

}  // namespace

bool HasOwnVersion(const Node* node) { return VersionOf(node) != nullptr; }

void MarkAsOwnOperator(Node* node) { node->i_(Mark(), 1); }

bool IsOwnOperator(const Node* node) { return node->hasAttributes() && node->hasAttribute(Mark()); }

std::unique_ptr<Kernel> OwnOperatorKernel(const Node* node) { return std::make_unique<OwnVersion>(node); }

}  // namespace ltn
