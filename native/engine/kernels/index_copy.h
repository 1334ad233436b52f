#pragma once

#include "engine/base/torch.h"

namespace ltn {

// aten::index_copy_. A decoder's step writes a few rows to each KV cache, and LibTorch takes ten times as long to set
// up such a copy as to make it.
void RunIndexCopy(torch::jit::Stack& stack);

}  // namespace ltn
