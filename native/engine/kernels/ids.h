// An index that is out of range breaks a GPU for the whole process. Ids that came from the host can be checked there.
#pragma once

#include <vector>

#include "engine/base/torch.h"

namespace ltn {

struct IdCheck {
  // On the device.
  at::Tensor ids;
  int64_t rows;

  // Throws as the CPU would, if the current lane uploaded these ids and one is out of range.
  void Run() const;

  // While this points at a list, the checks that this thread runs are added to it.
  inline static thread_local std::vector<IdCheck>* log = nullptr;
};

// `libtorch_node::check_ids`, of the ids, the table and its axis.
void RunIdCheck(torch::jit::Stack& stack);

}  // namespace ltn
