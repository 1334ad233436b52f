// Defining an operator twice in the dispatcher aborts the process, so `torchvision::` is never defined there. Our
// implementations go in TorchScript's registry, which allows duplicates, and each call prefers the real library.

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/jit/runtime/custom_operator.h>
#include <torch/library.h>

#include <mutex>
#include <string>

#include "ops/vision.h"

namespace ltn {
namespace {

using torch::jit::Stack;

constexpr const char* kNmsSchema = "nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor";
constexpr const char* kRoiAlignSchema =
    "roi_align(Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt pooled_width, "
    "int sampling_ratio, bool aligned) -> Tensor";

// Runs the real torchvision kernel if it is loaded and supports the device and dtype. Returns whether it ran.
bool RanInTorchvision(const char* name, size_t arguments, Stack& stack) {
  const auto real = c10::Dispatcher::singleton().findSchema({name, ""});
  if (!real) return false;
  const at::Tensor& first = torch::jit::peek(stack, 0, arguments).toTensor();
  if (at::isReducedFloatingType(first.scalar_type()) && (first.is_cpu() || first.scalar_type() != at::kHalf))
    return false;
  if (!real->hasKernelForDispatchKey(first.options().computeDispatchKey())) return false;
  real->callBoxed(stack);
  return true;
}

void NmsOperation(Stack& stack) {
  if (RanInTorchvision("torchvision::nms", 3, stack)) return;
  at::Tensor boxes;
  at::Tensor scores;
  double threshold = 0;
  torch::jit::pop(stack, boxes, scores, threshold);
  stack.emplace_back(Nms(boxes, scores, threshold));
}

void RoiAlignOperation(Stack& stack) {
  if (RanInTorchvision("torchvision::roi_align", 7, stack)) return;
  at::Tensor images;
  at::Tensor regions;
  RoiAlignOptions options{};
  torch::jit::pop(stack, images, regions, options.scale, options.height, options.width, options.sampling_ratio,
                  options.aligned);
  stack.emplace_back(RoiAlign(images, regions, options));
}

// torchvision's box_iou names this operator in a branch that its detectors never take, so it must exist for loading.
void RotatedIouOperation(Stack& stack) {
  const auto real = c10::Dispatcher::singleton().findSchema({"torchvision::box_iou_rotated", ""});
  TORCH_CHECK(real, "Unknown builtin op: torchvision::box_iou_rotated");
  real->callBoxed(stack);
}

torch::jit::Operator AsTorchvision(const char* schema, void (*operation)(Stack&)) {
  return {std::string("torchvision::") + schema, torch::jit::Operation(operation), c10::AliasAnalysisKind::FROM_SCHEMA};
}

const torch::jit::RegisterOperators kVisionOperators(
    {AsTorchvision(kNmsSchema, NmsOperation), AsTorchvision(kRoiAlignSchema, RoiAlignOperation),
     AsTorchvision("box_iou_rotated(Tensor boxes1, Tensor boxes2) -> Tensor", RotatedIouOperation)});

template <void (*operation)(Stack&)>
void AsBoxedKernel(const c10::OperatorHandle&, Stack* stack) {
  operation(*stack);
}

}  // namespace

void OfferVisionToDispatcher() {
  static std::once_flag once;
  std::call_once(once, [] {
    // Another copy of this package may have defined the operators already.
    if (c10::Dispatcher::singleton().findSchema({"libtorch_node::nms", ""})) return;
    auto* library = new torch::Library(torch::Library::FRAGMENT, "libtorch_node", std::nullopt, __FILE__, __LINE__);
    library->def(kNmsSchema, torch::CppFunction::makeFromBoxedFunction<AsBoxedKernel<NmsOperation>>());
    library->def(kRoiAlignSchema, torch::CppFunction::makeFromBoxedFunction<AsBoxedKernel<RoiAlignOperation>>());
  });
}

}  // namespace ltn
