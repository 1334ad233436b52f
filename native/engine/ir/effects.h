// What one operator does to memory. Schemas say part of it, and these functions assume the worst about the rest.
#pragma once

#include <vector>

#include "engine/ir/graphs.h"

namespace ltn {

// Runs code that the graph does not show, which may keep or change anything that its inputs lead to.
bool IsOpaque(const Node* node);

// The inputs that a node changes in place. For an opaque node, that is all of them.
std::vector<Value*> MutatedInputs(Node* node);

// Whether the operator is known never to hand back, or to keep, the memory of an input that it does not write.
bool AllocatesResult(const Node* node);

// The inputs whose memory may turn up in the node's results.
std::vector<Value*> AliasedInputs(Node* node);

// LibTorch says so of attention and recurrent layers even where their dropout is off.
bool DrawsRandomNumbers(const Node* node);

// Hands on its one input under another static type.
bool IsTypeRefinement(const Node* node);

// Was put in for the `dtype` option. Each output is the input at its position, or a copy with the same strides.
bool IsOwnCast(const Node* node);

// Takes an item, or all the items, out of the container that is its first input.
bool ExtractsItem(const Node* node);

// Puts its inputs, if it has any, into a new container.
bool BuildsContainer(const Node* node);

}  // namespace ltn
