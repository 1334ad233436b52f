// Graph passes, one to a file. None knows a particular model, lowers precision, or changes what aliases what.
// An optimising pass takes an inlined method whose first input is the root module, and returns how many places it
// changed.
#pragma once

#include <vector>

#include "engine/ir/writes.h"

namespace ltn {

struct PassContext {
  const ModuleTree& tree;
  const Writes& writes;
  c10::Device device;
  // The one exception to what is said above: linear layers are to round to int8.
  bool quantize = false;
};

// No result requires a gradient in inference, so a branch on that need not keep a layer from being fused.
int FoldGradientChecks(Graph& graph, const PassContext& context);

// Turns the attributes that no method writes into constants, which share the module's memory.
int FreezeAttributes(Graph& graph, const PassContext& context);

// Computes what depends only on constants, unless it is large or something may write to it.
int FoldConstants(Graph& graph, const PassContext& context);

// The same for numbers, flags and strings alone, which nothing can write to. It drops the branches that they rule out.
int FoldScalars(Graph& graph);

// A trace computes with sizes as 0-d tensors, which takes a hundred times as long as with ints.
int ComputeSizesAsInts(Graph& graph, const PassContext& context);

// Dropout in evaluation mode returns its input, and would only stand between a layer and what can be fused with it.
int RemoveIdleDropout(Graph& graph, const PassContext& context);

// Runs attention by one kernel, whether it is spelled out in products and a softmax or, on the CPU, is an operator.
int FuseAttention(Graph& graph, const PassContext& context);

// The same for layer norm, RMS norm, rotary embeddings and the tanh form of GELU.
int FuseFormulas(Graph& graph, const PassContext& context);

// Runs products with constant float32 weights on packed weights, fused with a following scale and Epilogue.
int PackLinearLayers(Graph& graph, const PassContext& context);

// Runs packed linear layers of one input, such as attention's three, as one operator.
int JoinSiblingLayers(Graph& graph, const PassContext& context);

// Lets an embedding read the packed copy of its weight, if a linear layer has made one. The original can then be freed.
int ShareTiedEmbeddings(Graph& graph, const PassContext& context);

// Packs LSTMs and GRUs, and their cells.
int PackRecurrentLayers(Graph& graph, const PassContext& context);

// Packs 1-D and 2-D convolutions, which take in a following batch norm and Epilogue.
int PackConvolutions(Graph& graph, const PassContext& context);

// Pools channels-last images without finding the indices, as LibTorch would.
int ReplaceMaxPooling(Graph& graph, const PassContext& context);

// Lets packed convolutions hand on channels-last memory, where what follows is as fast on it.
int KeepChannelsLast(Graph& graph, const PassContext& context);

// On a device: takes a batch norm into the weights of the convolution before it.
int FoldBatchNorms(Graph& graph, const PassContext& context);

// On a device: lays out the half-precision weights of 2-D convolutions with their channels last.
int StoreWeightsChannelsLast(Graph& graph, const PassContext& context);

// Keeps the layers of a file that PyTorch quantised from overflowing, on a processor where they could.
int GuardInt8Layers(Graph& graph, const PassContext& context);

// Runs arithmetic between a small float32 tensor and a constant number as a plain loop.
int LoopScalarArithmetic(Graph& graph, const PassContext& context);

// Removes unused nodes, but never a write. LibTorch's usual way also drops the writes that it believes nobody sees.
void RemoveUnusedNodes(Graph& graph);

// Points the device constants that tracing baked in at the device in use.
void RetargetDevices(Graph& graph, c10::Device device, bool traced);

// For a device: keeps a trace's arithmetic on sizes on the host.
int KeepSizesOnHost(Graph& graph);

// For a device: checks the ids of an embedding before it runs, where they are an argument as it came from the host.
// Run it last, since RemoveUnusedNodes would drop the checks.
void CheckIdsOnHost(Graph& graph, const ModuleTree& tree);

// Lets a StopScope end a call between operators and in each turn of a loop, once the call has made all its writes to
// the model. Run it last too.
void AddStopPoints(Graph& graph, const PassContext& context);

// The positions, not counting self, of each Tuple[T] that an inlined method only turns into [t].
std::vector<int64_t> FindWidenableParameters(Graph& graph);

// Makes such a parameter the list itself, and returns its new type.
c10::TypePtr WidenParameter(Graph& graph, int64_t position);

}  // namespace ltn
