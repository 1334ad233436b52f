#pragma once

#include "engine/base/torch.h"

namespace ltn {

// softmax(query @ transposed_key * factor + mask) @ value, by LibTorch's fused kernel where that gives the same.
void RunAttention(torch::jit::Stack& stack);

}  // namespace ltn
