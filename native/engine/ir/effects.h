// An operator's effects on memory. Schemas declare some effects, and these functions assume the worst about the others.
#pragma once

#include <vector>

#include "engine/ir/graphs.h"

namespace ltn {

// Whether the node runs code that the graph does not show, which may retain or mutate anything its inputs reach.
bool IsOpaque(const Node* node);

// The inputs that a node mutates in place. For an opaque node, all its inputs.
std::vector<Value*> MutatedInputs(Node* node);

// Whether the operator is known never to return or retain the memory of an input, other than one that it writes.
bool AllocatesResult(const Node* node);

// The inputs whose memory the node's results may share.
std::vector<Value*> AliasedInputs(Node* node);

// Like Node::isNondeterministic, but false for attention and recurrent layers whose dropout is off.
bool DrawsRandomNumbers(const Node* node);

// Whether the node returns its one input under another static type.
bool IsTypeRefinement(const Node* node);

// Whether the node is a cast that the `dtype` option inserted. Output i is input i, or a copy with the same strides.
bool IsOwnCast(const Node* node);

// Whether the node reads one item, or all items, from the container that is its first input.
bool ExtractsItem(const Node* node);

// Whether the node creates a container, which holds the node's inputs.
bool BuildsContainer(const Node* node);

}  // namespace ltn
