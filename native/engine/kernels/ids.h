// An out-of-range index makes a GPU unusable for the whole process, so ids that came from the host are checked there.
#pragma once

#include <vector>

#include "engine/base/torch.h"

namespace ltn {

struct IdCheck {
  // The tensor on the device.
  at::Tensor ids;
  int64_t rows;

  // Throws the CPU's error if the current lane uploaded the ids and one of them is out of range.
  void Run() const;

  // If set, every check that this thread runs is appended to the list, so that a graph replay can repeat the checks.
  inline static thread_local std::vector<IdCheck>* log = nullptr;
};

// The operator `libtorch_node::check_ids(ids, table, axis)`.
void RunIdCheck(torch::jit::Stack& stack);

}  // namespace ltn
