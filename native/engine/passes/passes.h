// The graph passes. No pass is specific to one model, lowers precision, or changes which tensors alias each other. An
// optimizing pass takes an inlined method whose first input is the root module, and returns how many changes it made.
#pragma once

#include <optional>
#include <vector>

#include "engine/ir/writes.h"
#include "engine/kernels/vector/encoding.h"
#include "engine/passes/packed_originals.h"

namespace ltn {

struct PassContext {
  const ModuleTree& tree;
  const Writes& writes;
  c10::Device device;
  PackedOriginals& originals;
  // The format that linear layers and embeddings are rounded to. Only this option makes a pass lower precision.
  std::optional<WeightFormat> quantize;
};

// Replaces `requires_grad` checks by constants, so that branching on one does not prevent fusion.
int FoldGradientChecks(Graph& graph, const PassContext& context);

// Turns the attributes that no method writes into constants, which share the module's memory.
int FreezeAttributes(Graph& graph, const PassContext& context);

// Precomputes values that depend only on constants, unless they are large or may be written.
int FoldConstants(Graph& graph, const PassContext& context);

// Folds only numbers, booleans and strings, which are immutable, and removes the branches that they rule out.
int FoldScalars(Graph& graph);

// Rewrites a trace's size arithmetic from 0-d tensors to ints, which are about a hundred times faster.
int ComputeSizesAsInts(Graph& graph, const PassContext& context);

// Removes dropout in evaluation mode, which returns its input and would block fusion.
int RemoveIdleDropout(Graph& graph, const PassContext& context);

// Replaces the single operators of PyTorch's encoder layer and of its self-attention by their layers.
int WriteOutEncoderLayers(Graph& graph, const PassContext& context);

// Fuses attention that is written as two products and a softmax, and replaces scaled_dot_product_attention.
int FuseAttention(Graph& graph, const PassContext& context);

// Fuses layer norm, RMS norm, rotary embeddings and the tanh form of GELU.
int FuseFormulas(Graph& graph, const PassContext& context);

// Packs the constant float32 weights of matrix products, and fuses a following Epilogue.
int PackLinearLayers(Graph& graph, const PassContext& context);

// Joins packed linear layers that have the same input, such as attention's three projections, into one operator.
int JoinSiblingLayers(Graph& graph, const PassContext& context);

// Packs the embedding tables that fit a smaller format than float32, and those that a linear layer has packed already.
int PackEmbeddings(Graph& graph, const PassContext& context);

// Packs LSTMs and GRUs, and their cells.
int PackRecurrentLayers(Graph& graph, const PassContext& context);

// Packs convolutions, and fuses the padding before each and the Epilogue after it.
int PackConvolutions(Graph& graph, const PassContext& context);

// Lets packed convolutions write straight into the tensor that joins their channels.
int JoinConvolutions(Graph& graph, const PassContext& context);

// Runs a pointwise convolution and the depthwise one after it a few lines at a time.
int RunConvolutionsInBands(Graph& graph, const PassContext& context);

// On a device: folds a batch norm into the weights of the preceding convolution.
int FoldBatchNorms(Graph& graph, const PassContext& context);

// On a device: makes the half-precision weights of 2-D convolutions channels-last.
int StoreWeightsChannelsLast(Graph& graph, const PassContext& context);

// Guards the layers of a model that PyTorch quantized against overflow, on CPUs without VNNI.
int GuardInt8Layers(Graph& graph, const PassContext& context);

// Runs each tree of elementwise operators as one loop.
int FuseElementwise(Graph& graph, const PassContext& context);

// Marks the operators that may run as our own versions.
int UseOwnOperators(Graph& graph, const PassContext& context);

// Computes once the sizes, views and positions that every layer of a model computes again.
int ShareRepeatedValues(Graph& graph, const PassContext& context);

// Runs index_copy_ as a plain loop where it writes a few rows, as to a KV cache.
int LoopCacheWrites(Graph& graph, const PassContext& context);

// Removes unused nodes, but never a write. LibTorch's graph-level pass also removes writes that it believes are unseen.
void RemoveUnusedNodes(Graph& graph);

// Points the device constants that tracing baked in at the device in use.
void RetargetDevices(Graph& graph, c10::Device device, bool traced);

// For a device: keeps a trace's arithmetic on sizes on the host.
int KeepSizesOnHost(Graph& graph);

// For a device: checks an embedding's ids on the host before the lookup, if they are an unmodified argument. Run this
// pass last, because RemoveUnusedNodes would drop the checks.
void CheckIdsOnHost(Graph& graph, const ModuleTree& tree);

// Inserts checks of the StopScope between operators and in each loop iteration, after the method's last write to the
// model. Run this pass last too.
void AddStopPoints(Graph& graph, const PassContext& context);

// The positions, not counting self, of each Tuple[T] parameter that an inlined method only converts to a list [t].
std::vector<int64_t> FindWidenableParameters(Graph& graph);

// Changes such a parameter's type to the list's, and returns the new type.
c10::TypePtr WidenParameter(Graph& graph, int64_t position);

}  // namespace ltn
