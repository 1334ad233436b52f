// Graph passes, one to a file. None knows a particular model, and none lowers precision.
#pragma once

#include <vector>

#include "engine/script/writes.h"

namespace ltn {

// Rewrites an inlined method of `self`, which is `root` or lies below it, for inference on a device.
void Optimize(GraphPtr& graph, const ObjectPtr& self, const ObjectPtr& root, const Writes& writes, c10::Device device);

// Turns the attributes that no method writes into constants, which share the module's memory.
void FreezeAttributes(Graph& graph, const ObjectPtr& self, const ObjectPtr& root, const Writes& writes);

// No tensor requires a gradient in inference, so a branch on that need not keep a layer from being fused.
void FoldGradientChecks(Graph& graph);

// Dropout in evaluation mode returns its input, and would only stand between a layer and what can be fused with it.
void RemoveIdleDropout(Graph& graph);

// Runs attention that is spelled out in products and a softmax by LibTorch's fused kernel.
void FuseAttention(Graph& graph);

// Runs products with constant float32 weights on packed weights, fused with a following addition and activation.
void PackLinearLayers(Graph& graph);

// The same for 2-D convolutions, which also take in a following batch norm.
void PackConvolutions(Graph& graph);

// Lets packed convolutions hand on channels-last memory, where nothing downstream could notice.
void KeepChannelsLast(Graph& graph);

// Runs arithmetic between a small float32 tensor and a constant number as a plain loop.
void LoopScalarArithmetic(Graph& graph);

// Points the device constants that tracing baked in at the device in use.
void RetargetDevices(Graph& graph, c10::Device device, bool traced);

// The positions, not counting self, of each Tuple[T] that an inlined method only turns into [t].
std::vector<int64_t> FindWidenableParameters(Graph& graph);

// Makes such a parameter the list itself, and returns its new type.
c10::TypePtr WidenParameter(Graph& graph, int64_t position);

}  // namespace ltn
